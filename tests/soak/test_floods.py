"""One flood after another, under a memory cap, beside a caller that must see no error."""

import contextlib
import os
import socket
import time
from typing import Any

from caps import container
from harness import PROTOCOLS, SANITIZED, Client, Closed, Wire, floods, frames
from harness import repeating, wait_until
from harness.admin import Admin

# As in docker/kubernetes.yaml.
CAP = 256 * floods.MIB
ROUNDS = max(1, int(os.environ.get("SOAK_SECONDS", 600)) // 120)
FLOODER = "127.0.0.2"


def streams_to_a_slow_upstream(gateway: Any, source: str) -> None:
    floods.queued(gateway, source, 40, frames.request("/slow"))


def callers_that_close(gateway: Any, source: str) -> None:
    for _ in range(5000):
        with gateway.dial(source) as sock, contextlib.suppress(ConnectionError):
            sock.sendall(b"GET /queue HTTP/1.1\r\nHost: a\r\n\r\n")


def cancelled_streams(gateway: Any, source: str) -> None:
    connection = frames.Frames(gateway.wire(source))
    with contextlib.suppress(Closed):
        for stream in range(1, 6000, 2):
            connection.headers(stream, frames.request("/slow"))
            connection.ping()
            connection.send(frames.RST_STREAM, 0, stream, frames.number(8))


def answer(stream: Any) -> None:
    floods.answer(stream)
    if stream.head.target == "/queue":
        stream.connection.close()


def test_floods_hurt_only_their_sender(
    start: Any, upstream: Any, cleanup: Any, many_files: None
) -> None:
    upstream.handler = answer
    # It never gets round to a connection.
    slow = cleanup.enter_context(socket.create_server(("127.0.0.1", 0), backlog=0))
    slow_route = {"path": "/slow", "upstream": f"http://127.0.0.1:{slow.getsockname()[1]}"}
    # The kernel enforces the cap on all the memory that it may write, used or not. A sanitizer's
    # own is far more.
    limits = ["prlimit", "--nofile=8192:8192"] + ([] if SANITIZED else [f"--data={CAP}"])
    gateway = start(
        wrapper=container(CAP) + limits,
        routes=[slow_route, *floods.ROUTES],
        listen=floods.LISTENERS,
        admin="127.0.0.1:0",
    )
    assert Admin(gateway).metrics()["penstock_buffer_memory_limit_bytes"] == CAP // 4
    plain, secure = gateway.ports(2)
    connections = [
        each.client(gateway.dial(port=secure if each.tls else plain)) for each in PROTOCOLS
    ]
    clients = [Client(connection) for connection in connections]

    def log_in() -> set[int]:
        with contextlib.closing(Client(Wire(gateway.dial()))) as newcomer:
            return {
                each.request("POST", "/login", body=b"user=a").status
                for each in (*clients, newcomer)
            }

    assert log_in() == {200}
    idle = gateway.memory()
    every_flood = [*floods.ALL, streams_to_a_slow_upstream, callers_that_close, cancelled_streams]
    with repeating(log_in) as statuses:
        for flood in every_flood * ROUNDS:
            flood(gateway, FLOODER)
            during, ended = gateway.memory(), time.monotonic()
            gateway.disconnect()
            wait_until(
                lambda: SANITIZED or gateway.memory() < idle + 8e6, "the process to shrink", 10
            )
            print(
                f"{flood.__name__}: {during / 1e6:.0f} MB, back in {time.monotonic() - ended:.1f} s"
            )
    assert set.union(*statuses) == {200}
    peak = gateway.memory("VmHWM")
    print(f"{5 * len(statuses)} logins; {idle / 1e6:.1f} MB idle, {peak / 1e6:.0f} MB at most")
    assert SANITIZED or peak < 150e6
    for client in clients:
        client.close()
