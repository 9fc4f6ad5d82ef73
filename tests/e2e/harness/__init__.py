"""What the end-to-end tests share: the real binary, and clients and upstreams to put around it."""

from .client import Client
from .gateway import BINARY, SANITIZED, SOURCE_DIR, Gateway, penstock
from .h1 import Wire
from .protocols import H1, H1_TLS, H2C, H2_TLS, PROTOCOLS
from .stream import Closed, Fields, Head, Message, Stream
from .upstream import Upstream
from .waiting import PATIENCE, in_background, in_parallel, let_time_pass, repeating
from .waiting import wait_until, wait_until_steady
