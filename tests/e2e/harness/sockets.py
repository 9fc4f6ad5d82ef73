"""What the kernel knows of another process's TCP sockets on 127.0.0.1."""

import socket
import sys

from .waiting import wait_until

LOOPBACK = int.from_bytes(socket.inet_aton("127.0.0.1"), sys.byteorder)
ESTABLISHED = "01"


def unread_bytes(port, from_port=None):
    """What has arrived on a port's open connections, or on one of them, and has not been read."""
    local, total = f"{LOOPBACK:08X}:{port:04X}", 0
    with open("/proc/net/tcp") as table:
        for _, here, there, state, queues, *_ in (row.split() for row in table if local in row):
            is_wanted = from_port is None or there == f"{LOOPBACK:08X}:{from_port:04X}"
            if here == local and state == ESTABLISHED and is_wanted:
                total += int(queues.split(":")[1], 16)
    return total


def wait_until_read(connection):
    """Returns once the peer has read all that reached it, so what is sent next is another read."""
    near, far = connection.socket.getsockname()[1], connection.socket.getpeername()[1]
    wait_until(lambda: unread_bytes(far, near) == 0, "the peer to read what was sent")
