"""Stopping finishes what is under way, and takes nothing new."""

import os
import resource
import signal
import socket

import pytest
from harness import Closed, Wire, let_time_pass, wait_until
from harness.admin import Admin
from harness.peers import accepts
from harness.waiting import frozen


def signal_twice(gateway):
    """With two different signals, since the kernel makes one of two that are the same."""
    gateway.process.send_signal(signal.SIGTERM)
    gateway.process.send_signal(signal.SIGINT)


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT], ids=lambda stop: stop.name)
def test_requests_under_way_finish(gateway, upstream, stop):
    idle = gateway.connect()
    idle.get()
    upstream.manual()
    waiting, waited_for = gateway.connect().start(), upstream.next()
    streaming, streamed = gateway.connect().start(), upstream.next()
    streamed.respond()
    streaming.read_head()

    gateway.process.send_signal(stop)
    gateway.wait_for_log("stopping")
    assert idle.connection.read_to_close() == b""
    wait_until(lambda: not accepts(gateway.port), "the listener to close")

    waited_for.reply(body=b"late")
    streamed.send(b"later")
    streamed.end()
    for stream, body in (waiting, b"late"), (streaming, b"later"):
        assert stream.read_message().body == body
        assert stream.connection.read_to_close() == b""
        stream.connection.close()
    idle.close()
    gateway.wait_for_exit()


def test_idle_clients_do_not_hold_up_the_stop(start):
    gateway = start(timeouts={"drain": "10min"})
    gateway.wire()
    gateway.connect().get()
    gateway.process.terminate()
    gateway.wait_for_exit()


def test_what_outlasts_the_drain_is_cut_off(start, upstream):
    gateway = start(timeouts={"drain": "200ms"})
    upstream.manual()
    near = gateway.connect().start()
    upstream.next().respond()
    near.read_head()
    gateway.process.terminate()
    with pytest.raises(Closed):
        near.read()
    gateway.wait_for_exit()


@pytest.mark.parametrize("upgrades", [0, 1, 2], ids="{} upgrades".format)
@pytest.mark.parametrize("kept_in", ["the state file", "a store"])
@pytest.mark.parametrize(
    "timeouts, signals",
    [({"drain": "1s"}, 1), ({"drain": "1h"}, 2), ({"shutdown_delay": "1h"}, 2)],
    ids=["drain is up", "second signal in drain", "second signal in shutdown_delay"],
)
def test_what_the_requests_that_are_cut_off_cost_is_kept(
    start, new_redis, upstream, timeouts, signals, kept_in, upgrades
):
    routes = """
        admin: 127.0.0.1:0
        routes: [{path: /, limit: {rate: 999/month, cost: {reserve: 1, from: "json:cost"}}}]
    """
    store = {"store": {"url": new_redis().url, "timeout": "20s"}} if kept_in == "a store" else {}
    gateway = start(routes, timeouts=timeouts, **store)
    upstream.manual()
    near, far = gateway.connect().start(), upstream.next()
    far.respond()
    far.send(b'{"cost": 700}')
    near.read_head()
    near.read_exactly(13)
    for _ in range(upgrades):
        gateway.upgrade()
    signal_twice(gateway) if signals == 2 else gateway.process.send_signal(signal.SIGTERM)
    gateway.wait_for_exit()
    gateway.save(routes, timeouts=None)
    assert Admin(gateway.start()).usage("/")["used"] == 700


def test_no_request_is_forwarded_after_the_cut_off(start, redis, upstream):
    routes = [{"path": "/", "limit": {"concurrency": 9}}, {"path": "/free"}]
    gateway = start(routes=routes, store={"url": redis.url, "timeout": "20s"})
    upstream.manual()
    late = gateway.wire()
    late.send("GET /free HTTP/1.1\r\n")
    near, _ = gateway.connect().start(), upstream.next()
    # The gateway then has a slot to give back, and stays for a second.
    with redis.frozen():
        signal_twice(gateway)
        with pytest.raises(Closed):
            near.read_head()
        late.send("Host: a\r\n\r\n")
        assert late.read_to_close()[:12] in (b"HTTP/1.1 503", b"")
        gateway.wait_for_exit()
    assert len(upstream.connections) == 1


def test_waiters_are_not_charged_for_the_slots_that_the_cut_off_frees(start, upstream):
    limits = [{"name": "slots", "concurrency": 8, "max_wait": "1h"}]
    limits += [{"name": "quota", "rate": "99/month"}]
    gateway = start(routes=[{"path": "/", "limits": limits}], workers=8, admin="127.0.0.1:0")
    upstream.manual()
    for _ in range(8):
        gateway.connect().start(), upstream.next()
    for _ in range(40):
        gateway.connect().start()
    wait_until(lambda: Admin(gateway).metrics()["penstock_connections"] == 48)
    signal_twice(gateway)
    gateway.wait_for_exit()
    assert Admin(gateway.start()).usage("quota")["used"] == 8


def test_a_second_signal_does_not_skip_an_old_process_s_last_save(start):
    gateway = start(routes=[{"path": "/", "limit": {"rate": "9/month"}}], admin="127.0.0.1:0")
    # It has usually not closed the state file by now.
    with frozen(gateway.upgrade()):
        assert gateway.statuses(3) == [200] * 3
        signal_twice(gateway)
        wait_until(lambda: "close the state file" in gateway.log or gateway.process.poll() == 0)
    gateway.wait_for_exit()
    assert Admin(gateway.start()).usage("/")["used"] == 3


def test_the_port_is_free_at_once_for_the_next_start(start, unused_port):
    gateway = start(listen=f"127.0.0.1:{unused_port}")
    assert gateway.get("/", {"Connection": "close"}).status == 200
    gateway.stop()
    assert gateway.start().get().status == 200


def test_a_stop_waits_for_a_reader_that_pauses(gateway, upstream):
    """The reply's tail has to wait in the gateway, so sizes near what the kernel takes are tried."""
    upstream.manual()
    readers = {}
    for size in range(140_000, 190_000, 10_000):
        sock = socket.socket()
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 8192)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 1400)
        sock.connect(("127.0.0.1", gateway.port))
        wire = Wire(sock)
        wire.send("GET / HTTP/1.1\r\nHost: a\r\n\r\n")
        readers[size] = wire, upstream.next()
    gateway.process.terminate()
    wait_until(lambda: not accepts(gateway.port), "the listener to close")
    for size, (_, server) in readers.items():
        server.reply(body=bytes(size))
    let_time_pass(6, "longer than a closing connection waits for its client once all is sent")
    for size, (wire, _) in readers.items():
        assert wire.read_to_close().count(0) == size
        wire.close()
    gateway.wait_for_exit()


def test_a_stop_does_not_wait_for_a_reload(start, tmp_path):
    gateway = start()
    slow = tmp_path / "clients.yaml"
    slow.write_text("".join(f"- {{name: c{n}, keys: [key-{n}]}}\n" for n in range(300_000)))
    threads = len(os.listdir(f"/proc/{gateway.process.pid}/task"))
    gateway.save(clients={"key": "header:K", "file": slow})
    wait_until(lambda: len(os.listdir(f"/proc/{gateway.process.pid}/task")) > threads)
    gateway.stop()
    assert "stopping" in gateway.log and "reloaded" not in gateway.log


def test_a_file_size_limit_is_a_full_disk(start, tmp_path):
    limit = {"rate": "9/month", "per": "header:K"}
    gateway = start(routes=[{"path": "/", "limit": limit}], log={"access": tmp_path / "access"})
    most = resource.prlimit(gateway.process.pid, resource.RLIMIT_FSIZE)[1]
    resource.prlimit(gateway.process.pid, resource.RLIMIT_FSIZE, (4096, most))
    assert {gateway.get("/", {"K": key}).status for key in range(100)} == {200}
    gateway.wait_for_log("access log are being dropped: file too large")
    gateway.wait_for_log("cannot save counters")
    resource.prlimit(gateway.process.pid, resource.RLIMIT_FSIZE, (most, most))
    gateway.wait_for_log("counters are being saved again")
