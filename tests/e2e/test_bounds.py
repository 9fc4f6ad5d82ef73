"""Each stated bound, from just inside and from beyond."""

import contextlib
import fcntl
import json
import os
import pathlib
import resource
import signal
import subprocess

import pytest
from harness import BINARY, PATIENCE, SANITIZED, Closed, peers, penstock
from harness import in_background, let_time_pass, wait_until, wait_until_steady
from harness.admin import Admin
from harness.sockets import wait_until_read

KIB, MIB = 1 << 10, 1 << 20
GET = "GET / HTTP/1.1\r\nHost: a\r\n"
CHUNKED = "PUT / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n"


def head_of(size):
    """Of several fields, because the bound is on their sum."""
    head = GET + f"X-Filler: {'x' * 8000}\r\n" * (size // 8012 - 1) + "X-Last: "
    return head + "x" * (size - len(head) - 4) + "\r\n\r\n"


def test_a_head_may_have_64_kib(gateway):
    assert gateway.wire().exchange(head_of(64 * KIB)).status == 200
    for head in head_of(64 * KIB + 1), head_of(MIB), GET + "X-Endless: " + "x" * 100_000:
        wire = gateway.wire()
        assert wire.exchange(head).status == 431
        assert wire.read_to_close() == b""


def test_a_head_is_bounded_however_slowly_it_comes(gateway):
    wire = gateway.wire()
    wire.send(GET)
    for _ in range(70):
        wait_until_read(wire)
        wire.send(f"X-Filler: {'x' * 1000}\r\n")
    assert wire.read_response().status == 431


def test_a_head_may_have_1000_fields(gateway):
    assert gateway.wire().exchange(GET + "A: 1\r\n" * 999 + "\r\n").status == 200
    assert gateway.wire().exchange(GET + "A: 1\r\n" * 1000 + "\r\n").status == 431


def test_a_long_target_gets_414(gateway):
    assert gateway.get("/" + "x" * 60_000).status == 200
    assert gateway.get("/" + "x" * 70_000).status == 414


def test_a_head_that_trickles_gets_408(start):
    wire = start(timeouts={"request_head": "300ms"}).wire()
    wire.send(GET + "X-Slow: ")
    reply = in_background(wire.read_response)
    with contextlib.suppress(Closed):
        wait_until(lambda: wire.send("x") or reply.done())
    assert reply.result().status == 408


def test_a_connection_that_never_speaks_is_closed(start):
    wire = start(timeouts={"request_head": "100ms"}).wire()
    assert wire.read_to_close()[:12] in (b"", b"HTTP/1.1 408")


def test_an_idle_connection_is_closed_silently(start):
    client = start(timeouts={"idle": "200ms"}).connect()
    assert client.get().status == 200
    assert client.connection.read_to_close() == b""


def test_a_stalled_upload_is_cut_off(start, upstream):
    upstream.manual()
    near = start(timeouts={"stall": "500ms"}).connect().start("POST", "/", length=10)
    far = upstream.next()
    with pytest.raises(Closed):
        far.read()
    assert near.connection.read_to_close()[:12] in (b"", b"HTTP/1.1 408")


def test_a_client_that_never_reads_is_cut_off(start, upstream):
    upstream.manual()
    start(timeouts={"stall": "500ms"}).connect().start()
    far = upstream.next()
    with pytest.raises(Closed):
        far.respond()
        wait_until(lambda: far.send(b"x" * MIB), "the gateway to give up")


@pytest.mark.parametrize("direction", ["download", "upload"])
def test_a_gibibyte_to_a_slow_reader_adds_under_two_megabytes(start, upstream, direction):
    blocks, block, sent = 64 if SANITIZED else 1024, b"x" * MIB, []
    gateway = start(workers=1)
    client = gateway.connect()
    client.get()
    before = gateway.memory()
    upstream.manual()
    if direction == "upload":
        sender, reader = client.start("PUT", "/", length=blocks * MIB), upstream.next()
    else:
        reader, sender = client.start(), upstream.next()
        sender.respond()
        reader.read_head()

    def pour():
        for _ in range(blocks):
            sent.append(sender.send(block))
        sender.end()

    in_background(pour)
    assert wait_until_steady(lambda: len(sent)) < blocks
    stalled = gateway.memory()
    assert sum(map(len, iter(reader.read, b""))) == blocks * MIB
    # A sanitizer's own bookkeeping hides the figure.
    assert SANITIZED or max(stalled, gateway.memory()) - before < 2_000_000


def test_a_client_that_pipelines_without_reading_is_held_back(start):
    gateway, sent = start(routes=[{"path": "/", "limit": "0/s"}]), []
    wire, before = gateway.wire(), gateway.memory()

    def pour():
        while len(sent) < 2000:
            sent.append(wire.send((GET + "\r\n") * 1000))

    in_background(pour)
    assert wait_until_steady(lambda: len(sent)) < 2000
    assert gateway.get().status == 429
    assert SANITIZED or gateway.memory() - before < 2_000_000


def test_at_the_connection_bound_the_longest_idle_makes_room(start):
    gateway = start(workers=1, max_connections=3)
    clients = [gateway.connect() for _ in range(3)]
    for index in 1, 0, 2:
        assert clients[index].get().status == 200
    assert gateway.connect().get().status == 200
    assert clients[1].connection.read_to_close() == b""
    assert clients[0].get().status == clients[2].get().status == 200


def test_with_no_idle_connection_the_newcomer_gets_503(start, upstream):
    gateway = start(max_connections=4)
    upstream.manual()
    busy = [(gateway.connect().start(), upstream.next()) for _ in range(4)]
    assert gateway.get().status == 503
    for near, far in busy:
        far.reply()
        assert near.read_message().status == 200
    upstream.handler = upstream.record
    wait_until(lambda: gateway.get().status == 200)


def wait_for_connections(gateway, count):
    admin = Admin(gateway)
    wait_until(lambda: admin.metrics()["penstock_connections"] == count, f"{count} connections")


@pytest.mark.parametrize("workers", [2, 4])
def test_a_burst_that_just_fits_costs_no_connection(start, workers):
    """Workers take over the first connections while the last are being accepted."""
    routes = [{"path": "/", "limit": "0/s"}]
    gateway = start(workers=workers, max_connections=8, routes=routes, admin="127.0.0.1:0")
    for _ in range(200):
        with gateway.frozen():
            wires = [gateway.wire() for _ in range(8)]
            for wire in wires[::2]:
                wire.send(GET + "\r\n")
        assert [wire.read_response().status for wire in wires[::2]] == [429] * 4
        assert [wire.exchange(GET + "\r\n").status for wire in wires] == [429] * 8
        gateway.disconnect()
        wait_for_connections(gateway, 0)


def test_a_connection_that_got_503_takes_no_place_from_the_next(start, upstream):
    gateway = start(max_connections=1, admin="127.0.0.1:0")
    upstream.manual()
    busy = gateway.connect()
    near, far = busy.start(), upstream.next()
    assert gateway.wire().exchange(GET + "\r\n").status == 503
    assert Admin(gateway).metrics()["penstock_connections"] == 1
    far.reply()
    assert near.read_message().status == 200
    busy.close()
    wait_for_connections(gateway, 0)
    upstream.handler = upstream.record
    assert gateway.get().status == 200


def test_a_place_that_comes_free_is_given_to_the_newcomer(start):
    """Each connection closes as the next is accepted, so either may be noticed first."""
    gateway = start(max_connections=1, routes=[{"path": "/", "limit": "0/s"}])
    assert gateway.statuses(1000) == [429] * 1000


def test_no_idle_connection_is_closed_once_another_has_left(start):
    gateway = start(workers=1, max_connections=8, routes=[{"path": "/", "limit": "0/s"}])
    kept, *leaving = wires = [gateway.wire() for _ in range(8)]
    assert [wire.exchange(GET + "\r\n").status for wire in wires] == [429] * 8
    with gateway.frozen():
        newcomer = gateway.wire()
        for wire in leaving:
            wire.close()
    assert newcomer.exchange(GET + "\r\n").status == kept.exchange(GET + "\r\n").status == 429


def test_only_32_connections_for_each_worker_are_being_refused_at_once(start, upstream):
    gateway = start(max_connections=1)
    upstream.manual()
    gateway.connect().start()
    upstream.next()
    with gateway.frozen():
        wires = [gateway.wire() for _ in range(70)]
    answers = [wire.read_to_close()[:12] for wire in wires]
    assert answers == [b"HTTP/1.1 503"] * 64 + [b""] * 6
    gateway.wait_for_log("closed a new connection: too many are over max_connections")


def cpu_seconds(gateway):
    fields = pathlib.Path(f"/proc/{gateway.process.pid}/stat").read_text().rsplit(")")[-1].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


@pytest.mark.skipif(
    "undefined" in os.environ.get("PENSTOCK_SANITIZE", ""),
    reason="UBSan needs a spare descriptor to check a virtual call",
)
def test_running_out_of_descriptors_neither_spins_nor_crashes(start):
    gateway = start(max_connections=1000)
    limits = resource.prlimit(gateway.process.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(
        gateway.process.pid, resource.RLIMIT_NOFILE, (gateway.descriptors() + 8, limits[1])
    )
    for _ in range(40):
        gateway.wire().send(GET)
    before = cpu_seconds(gateway)
    let_time_pass(1, "the span over which CPU time and log lines are counted")
    assert cpu_seconds(gateway) - before < 0.3
    assert len(gateway.log.splitlines()) < 20
    gateway.disconnect()

    def recovered():
        with contextlib.suppress(Closed):
            return gateway.get().status == 200

    wait_until(recovered)


def test_finished_connections_leave_no_descriptor_behind(start, upstream):
    gateway = start(workers=1)
    upstream.handler = lambda stream: stream.reply(headers={"Connection": "close"})
    before = wait_until_steady(gateway.descriptors)
    for request in GET + "\r\n", GET, "nonsense\r\n\r\n", GET + "Content-Length: 9\r\n\r\n", "":
        for ending in "close", "reset":
            wire = gateway.wire()
            wire.send(request)
            getattr(wire, ending)()
    gateway.get()
    wait_until(lambda: gateway.descriptors() <= before, "every socket to be closed")


def test_the_longest_idle_connection_of_any_worker_makes_room(start):
    gateway = start(max_connections=4)
    wires = [gateway.wire() for _ in range(4)]
    order = [wires[index] for index in (1, 2, 0, 3)]
    for wire in order:
        assert wire.exchange(GET + "\r\n").status == 200
    for wire in order:
        assert gateway.wire().exchange(GET + "\r\n").status == 200
        wire.read_to_close()


@pytest.mark.parametrize(
    "body, inside, beyond",
    [
        (lambda size: f"1;{'x' * (size - 1)}\r\na\r\n0\r\n\r\n", 4 * KIB, [4 * KIB + 1, MIB]),
        (lambda count: "0\r\n" + "A: 1\r\n" * count + "\r\n", 1000, [1001, 100_000]),
        (lambda size: f"0\r\nA: {'x' * size}\r\n\r\n", 64 * KIB - 10, [64 * KIB, MIB]),
    ],
    ids=["extension", "trailer count", "trailer size"],
)
def test_chunk_framing_is_bounded(gateway, body, inside, beyond):
    assert gateway.wire().exchange(CHUNKED + body(inside)).status == 200
    for size in beyond:
        assert gateway.wire().exchange(CHUNKED + body(size)).status == 400


@pytest.mark.parametrize(
    "lines, inside, beyond",
    [
        (lambda size: f"HTTP/1.1 204 \r\nA: {'x' * (size - 22)}\r\n", 64 * KIB, 64 * KIB + 1),
        (lambda count: "HTTP/1.1 204 \r\n" + "A: 1\r\n" * count, 1000, 1001),
        (lambda count: "HTTP/1.1 103 \r\n\r\n" * count + "HTTP/1.1 204 \r\n", 100, 101),
    ],
    ids=["size", "fields", "interim replies"],
)
def test_a_response_s_heads_are_bounded(gateway, upstream, lines, inside, beyond):
    for size, status in (inside, 204), (beyond, 502), (100 * beyond, 502):
        upstream.handler = lambda stream: stream.send_raw(lines(size) + "\r\n")
        assert gateway.get().status == status


def test_a_refused_body_of_256_kib_costs_no_connection(start):
    client = start(routes=[{"path": "/", "limit": "0/s"}]).connect()
    for size, option in (256 * KIB, None), (256 * KIB + 1, "close"):
        reply = client.request("PUT", "/", body=b"x" * size)
        assert (reply.status, reply.headers.get("Connection")) == (429, option)


@pytest.mark.parametrize("size, status", [(256 * KIB, 200), (4 * MIB, 502)])
def test_a_body_of_256_kib_can_be_sent_again(gateway, upstream, size, status):
    def drop_once(stream):
        stream.read_message()
        upstream.handler = upstream.record
        stream.abort()

    upstream.handler = drop_once
    assert gateway.request("PUT", "/", body=b"x" * size).status == status


@pytest.mark.parametrize("max_body, most", [({}, MIB), ({"max_body": "1GiB"}, 8 * MIB)])
def test_a_body_that_is_searched_for_a_key_is_bounded(start, max_body, most):
    gateway = start(routes=[{"path": "/", "limit": {"rate": "9/h", "per": "body:k"}} | max_body])
    assert gateway.request("PUT", "/", body=b"k=1&".ljust(most, b"x")).status == 200
    assert gateway.connect().start("PUT", "/", length=1 << 29).read_message().status == 413
    endless = gateway.connect().start("PUT", "/", length=None)
    endless.send(b"x" * (most + 1))
    assert endless.read_message().status == 413


def test_a_key_in_a_body_is_bounded_in_length_and_depth(start):
    limit = {"rate": "1/day", "align": "first-request", "per": "body:k", "missing": "reject"}
    gateway = start(routes=[{"path": "/", "limit": limit}])

    def status(key, depth=1):
        body = '{"k":' + "[" * (depth - 1) + json.dumps(key) + "]" * (depth - 1) + "}"
        return gateway.request("PUT", "/", body=body.encode()).status

    assert [status("x" * 1023 + end) for end in ("a", "b", "b" * 500_000)] == [200, 200, 429]
    assert [status("deep", depth) for depth in (512, 513, 500_000)] == [200, 401, 401]


def test_a_proxy_header_is_bounded(start):
    gateway = start(listen={"address": "127.0.0.1:0", "proxy_protocol": True})
    binary = "\r\n\r\n\0\r\nQUIT\n\x20\0\xff\xff" + "\0" * 65535
    for header in "PROXY UNKNOWN".ljust(105) + "\r\n", binary:
        assert gateway.wire().exchange(header + GET + "\r\n").status == 200
    with pytest.raises(Closed):
        gateway.wire().exchange("PROXY UNKNOWN".ljust(MIB))


def route(**keys):
    return {"routes": [{"path": "/"} | keys]}


CONFIG_BOUNDS = {
    "limits": (64, lambda n: route(limits=[f"1/{index + 1}s" for index in range(n)])),
    "segments": (64, lambda n: route(path="/a" * n)),
    "name": (256, lambda n: route(name="a" * n)),
    "servers": (256, lambda n: route(upstream=[f"http://127.0.0.1:{i + 1}" for i in range(n)])),
    "cells": (
        100,
        lambda n: route(limit={"rate": "1/h", "algorithm": "sliding-window", "cells": n}),
    ),
    "count": (10**15 - 1, lambda n: route(limit=f"{n}/s")),
    "duration": (3660, lambda n: route(limit=f"1/{n}day")),
    "max_wait": (3600, lambda n: route(limit={"rate": "1/s", "max_wait": f"{n}s"})),
    "workers": (1024, lambda n: {"workers": n}),
}


@pytest.mark.parametrize("bound", CONFIG_BOUNDS)
def test_a_config_is_bounded(new_gateway, bound):
    gateway, (most, settings) = new_gateway(), CONFIG_BOUNDS[bound]
    for size, status in (most, 0), (most + 1, 2), (most * 10, 2):
        gateway.save(**settings(size))
        assert penstock("check", "-c", gateway.file).returncode == status, size


def test_a_log_that_nobody_reads_holds_up_neither_requests_nor_the_exit(
    new_gateway, unused_port, cleanup
):
    gateway, limit = new_gateway(), {"rate": "0/s", "dry_run": True}
    gateway.save(listen=f"127.0.0.1:{unused_port}", log={"level": "debug"}, **route(limit=limit))
    command = [BINARY, "run", "-c", gateway.file]
    process = cleanup.enter_context(subprocess.Popen(command, stderr=subprocess.PIPE))
    cleanup.callback(process.kill)
    fcntl.fcntl(process.stderr, fcntl.F_SETPIPE_SZ, 4096)
    wait_until(lambda: peers.accepts(unused_port))
    # Each logs a line, so they fill both the pipe and the queue.
    wire = gateway.wire(port=unused_port)
    wire.send((GET + "\r\n") * 1200)
    assert {wire.read_response().status for _ in range(1200)} == {200}
    process.send_signal(signal.SIGTERM)
    assert process.wait(PATIENCE) == 0
