"""Ways for one caller to make the gateway hold as much as it will.

Each takes a gateway, and returns when all has been sent. Its connections are left open.
"""

import contextlib
import struct

from hyperframe import frame

from . import frames
from .frames import Frames, request
from .gateway import SANITIZED
from .protocols import H2_TLS
from .stream import Closed
from .waiting import in_parallel

KIB, MIB = 1 << 10, 1 << 20
ROUTES = [
    {"path": "/login", "limit": {"rate": "1000000/h", "per": "body:user"}},
    {"path": "/queue", "limit": {"concurrency": 1, "max_wait": "10min"}},
    {"path": "/"},
]


def answer(stream):
    """An upstream for ROUTES: the queue never moves, and /large never ends."""
    if stream.head.target == "/queue":
        stream.wait_for_abort()
    elif stream.head.target == "/large":
        stream.respond()
        # More would only fill the kernel's buffers, which the other tests share.
        stream.send(bytes(400 * KIB))
        stream.wait_for_abort()
    else:
        stream.read_message()
        stream.reply()


def park_uploads(connection, streams=100, size=1_000_000):
    """Sends all but the end of each body, as fast as its window allows."""
    first_window = connection.settings[frame.SettingsFrame.INITIAL_WINDOW_SIZE]
    windows = {2 * index + 1: first_window for index in range(streams)}
    left = dict.fromkeys(windows, size - 1)
    windows[0] = 65_535
    for stream in left:
        connection.headers(stream, request("/login", "POST") + [("content-length", f"{size}")], 0)
    while left:
        for stream in list(left):
            while piece := min(left[stream], windows[stream], windows[0], frames.FRAME_SIZE):
                connection.send(frames.DATA, 0, stream, b"x" * piece)
                for counts, key in (left, stream), (windows, stream), (windows, 0):
                    counts[key] -= piece
            if not left[stream]:
                del left[stream]
        news = connection.read() if left else None
        if isinstance(news, frame.WindowUpdateFrame):
            windows[news.stream_id] += news.window_increment
        elif isinstance(news, (frame.HeadersFrame, frame.RstStreamFrame)):
            left.pop(news.stream_id, None)


def each_connection(count, send):
    def run(index):
        with contextlib.suppress(Closed, ConnectionError):
            send(index)

    in_parallel(count, run)


def unfinished_uploads(gateway, source):
    each_connection(6, lambda _: park_uploads(Frames(gateway.wire(source))))


def unfinished_http1_uploads(gateway, source):
    head = b"POST /login HTTP/1.1\r\nHost: a\r\nContent-Length: 1000000\r\n\r\n"
    each_connection(400, lambda _: gateway.wire(source).send(head + bytes(999_999)))


def queued(gateway, source, connections, fields):
    def send(_):
        connection = Frames(gateway.wire(source))
        connection.headers(1, fields)
        # From now on every field is in HPACK's table.
        block = connection.encoder.encode(fields)
        flags = frames.END_HEADERS | frames.END_STREAM
        heads = (frames.encode(frames.HEADERS, flags, each, block) for each in range(3, 257, 2))
        connection.wire.send(b"".join(heads))
        connection.ping()

    each_connection(connections, send)


def indexed_heads(gateway, source):
    """Each head is 58 kB, and after the first takes a few bytes to send."""
    # A sanitizer takes half a minute over the full 520 MB. This is still twice a 64 MiB budget.
    connections = 18 if SANITIZED else 70
    queued(gateway, source, connections, request("/queue") + [("x-filler", "x" * 3900)] * 15)


def unfinished_heads(gateway, source):
    head = "GET / HTTP/1.1\r\nX-Filler: " + "x" * 60_000
    for _ in range(3000):
        with contextlib.suppress(Closed):
            gateway.wire(source).send(head)


def unread_replies(gateway, source):
    def send(_):
        connection = Frames(gateway.wire(source))
        no_window = struct.pack(">HI", frame.SettingsFrame.INITIAL_WINDOW_SIZE, 0)
        connection.send(frames.SETTINGS, 0, 0, no_window)
        streams = set(range(1, 257, 2))
        for stream in sorted(streams):
            connection.headers(stream, request("/large"))
        while streams:
            streams.discard(connection.until(frame.HeadersFrame, frame.RstStreamFrame).stream_id)

    each_connection(6, send)


def unfinished_handshakes(gateway, source):
    """For a TLS listener, the gateway's second. Each announces the longest ClientHello."""
    port = gateway.ports(2)[1]
    record = b"\x16\x03\x01\x40\x00" + b"\x01\x02\x00\x00" + bytes(16_380)
    for _ in range(1500):
        with contextlib.suppress(Closed):
            gateway.wire(source, port).send(record)


LISTENERS = ["127.0.0.1:0", H2_TLS.listener]
ALL = [
    unfinished_uploads,
    unfinished_http1_uploads,
    indexed_heads,
    unfinished_heads,
    unread_replies,
    unfinished_handshakes,
]
