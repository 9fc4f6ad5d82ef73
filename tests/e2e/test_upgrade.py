"""On SIGUSR2 a new process takes over the listeners and the counts."""

import contextlib
import os
import shutil
import signal
import socket

import pytest
from harness import BINARY, H1, H2_TLS, PATIENCE, Closed, Wire, peers
from harness import repeating, wait_until
from harness.admin import Admin
from harness.process import Process

MONTHLY = {"rate": "1000000/month", "per": "header:K"}


@pytest.fixture(params=["alone", "with a store"])
def serve(request, start, new_redis):
    def run(text="", **settings):
        if request.param != "alone":
            settings["store"] = {"url": new_redis().url, "timeout": "20s"}
        return start(text, admin="127.0.0.1:0", **settings)

    return run


def used(gateway, limit, *keys):
    protocol, gateway.protocol = gateway.protocol, H1
    count = Admin(gateway).usage(limit, *keys)["used"]
    gateway.protocol = protocol
    return count


class KeptAlive:
    """A client that keeps its connection until it is told that it will close."""

    def __init__(self, gateway):
        self.gateway, self.client = gateway, gateway.connect()

    def __call__(self):
        reply = self.client.get("/", {"K": "a"})
        if reply.headers.get("Connection") == "close":
            self.client.close()
            self.client = self.gateway.connect()
        return reply.status


def test_no_request_fails_and_every_count_is_exact_through_upgrades(serve):
    limits = {
        "month": MONTHLY,
        "own": MONTHLY | {"per_node": True},
        "sliding": {"rate": "1000000/min", "algorithm": "sliding-window"},
        "short": {"rate": "1000000/min", "align": "first-request"},
        "slots": {"concurrency": 8},
    }
    gateway = serve(limits=limits, routes=[{"path": "/", "limits": list(limits)}])
    callers = [KeptAlive(gateway) for _ in range(3)]
    callers += [lambda: gateway.get("/", {"K": "a"}).status] * 3
    with contextlib.ExitStack() as stack:
        results = [stack.enter_context(repeating(caller)) for caller in callers]
        for _ in range(3):
            served = len(results[0])
            wait_until(lambda: len(results[0]) > served + 20)
            gateway.upgrade()
    statuses = sum(results, [])
    assert set(statuses) == {200}
    assert used(gateway, "month", "a") == used(gateway, "own", "a") == len(statuses)
    assert used(gateway, "sliding") == used(gateway, "short") == len(statuses)
    wait_until(lambda: used(gateway, "slots") == 0)

    gateway.stop()
    gateway.start()
    assert used(gateway, "own", "a") == len(statuses)


def test_a_quota_that_runs_out_during_an_upgrade_admits_exactly_its_count(serve):
    gateway = serve(routes=[{"path": "/", "limit": {"rate": "300/month", "per": "header:K"}}])
    with contextlib.ExitStack() as stack:
        results = [stack.enter_context(repeating(KeptAlive(gateway))) for _ in range(4)]
        gateway.upgrade()
        wait_until(lambda: all(each[-1] == 429 for each in results))
    assert sum(results, []).count(200) == 300


STREAMS = """
    routes:
      - path: /
        limits:
          - {name: slots, concurrency: 1, max_wait: 1min}
          - {name: tokens, rate: 1000/month, cost: {reserve: 100, from: "json:cost"}}
"""


def open_stream(gateway, upstream):
    upstream.manual()
    near, far = gateway.connect().start(), upstream.next()
    far.respond()
    far.send(b'{"cost":')
    near.read_head()
    return near, far


@pytest.mark.parametrize("upgrades", [1, 2])
@pytest.mark.parametrize("protocol", [H1, H2_TLS], ids=str)
def test_a_stream_finishes_in_the_old_process_with_its_slot_and_its_cost(
    serve, upstream, protocol, upgrades
):
    gateway = serve(STREAMS, protocol=protocol, workers=1)
    near, far = open_stream(gateway, upstream)
    earlier = gateway.connect().start("GET", "/earlier")
    old, *_ = [gateway.upgrade() for _ in range(upgrades)]
    later = gateway.connect().start("GET", "/later")
    assert (used(gateway, "slots"), used(gateway, "tokens")) == (1, 100)

    far.send(b"7}")
    far.end()
    assert near.read_message().body == b'{"cost":7}'
    order = []
    for _ in earlier, later:
        server = upstream.next()
        order.append(server.head.target)
        assert used(gateway, "slots") == 1
        server.reply(body=b'{"cost": 20}')
    assert earlier.read_message().status == later.read_message().status == 200
    # A store's waiters keep their order for each worker only.
    assert order == ["/earlier", "/later"] or "store" in gateway.log
    gateway.disconnect()
    assert old.wait(PATIENCE) == 0
    wait_until(lambda: (used(gateway, "slots"), used(gateway, "tokens")) == (0, 47))


def test_a_body_that_was_being_read_is_counted_by_the_new_process(serve):
    gateway = serve(routes=[{"path": "/", "limit": {"rate": "1/month", "per": "body:k"}}])
    slow = [gateway.connect().start("POST", "/", {"Expect": "100-continue"}, 3) for _ in "ab"]
    assert [stream.read_head().status for stream in slow] == [100, 100]
    gateway.upgrade()
    assert gateway.request("POST", "/", body=b"k=a").status == 200
    for stream, body in zip(slow, (b"k=a", b"k=b")):
        stream.send(body)
    assert [stream.read_message().status for stream in slow] == [429, 200]
    assert gateway.request("POST", "/", body=b"k=b").status == 429


def test_a_head_that_is_still_arriving_has_its_usual_time(start):
    gateway = start()
    slow, idle = gateway.wire(), gateway.connect()
    slow.send("GET / HTTP/1.1\r\n")
    idle.get()
    gateway.upgrade()
    assert idle.connection.read_to_close() == b""
    assert slow.exchange("Host: a\r\n\r\n").status == 200


def test_a_waiter_that_leaves_the_old_process_leaves_the_new_one_s_queue(serve, upstream):
    gateway = serve(STREAMS, log={"access": "stdout"})
    near, far = open_stream(gateway, upstream)
    gone, half_closed = (gateway.connect().start("GET", path) for path in ("/gone", "/half"))
    gateway.upgrade()
    gone.abort()
    wait_until(lambda: "/gone" in gateway.output, "the hang-up to be seen")
    half_closed.connection.half_close()
    assert half_closed.connection.read_to_close()[:12] in (b"HTTP/1.1 429", b"")
    upstream.handler = upstream.record
    far.send(b"7}")
    far.end()
    assert gateway.get("/next").status == 200
    assert [request.target for request in upstream.requests] == ["/next"]


def test_bans_and_resets_carry_over(serve):
    gateway = serve(routes=[{"path": "/", "limit": {"rate": "1/min", "per": "ip", "ban": "1h"}}])
    wait_until(lambda: gateway.get().status == 429)
    port = Admin(gateway).port
    kept = gateway.connect(port=port)
    gateway.upgrade()
    assert int(gateway.get().headers["Retry-After"]) > 3000
    # This connection is still the old process's.
    target, host = "/api/usage?limit=/&key=127.0.0.1", {"Host": f"127.0.0.1:{port}"}
    assert kept.request("DELETE", target, host).status == 200
    wait_until(lambda: gateway.get().status == 200)


def test_the_slots_of_an_old_process_that_is_killed_are_freed(start, upstream):
    gateway = start(STREAMS, admin="127.0.0.1:0")
    open_stream(gateway, upstream)
    gateway.upgrade().kill()
    gateway.replaced.pop().wait()
    upstream.handler = upstream.record
    assert gateway.get().status == 200
    gateway.stop()
    assert used(gateway.start(), "tokens") == 200


def test_the_old_process_finishes_its_streams_if_the_new_one_is_killed(start, upstream):
    gateway = start(STREAMS)
    near, far = open_stream(gateway, upstream)
    waiting = gateway.connect().start()
    old = gateway.upgrade()
    gateway.process.kill()
    gateway.process = old
    gateway.wait_for_log("finishing the requests under way without it")
    upstream.handler = upstream.record
    far.end()
    assert near.read_message().status == waiting.read_message().status == 200
    gateway.disconnect()
    gateway.wait_for_exit()


def test_drain_bounds_the_old_process_and_what_it_cuts_off_is_settled(serve, upstream):
    gateway = serve(STREAMS, timeouts={"drain": "500ms"})
    near, far = open_stream(gateway, upstream)
    far.send(b"700}")
    near.read_exactly(len('{"cost":700}'))
    assert gateway.upgrade().wait(PATIENCE) == 0
    with pytest.raises(Closed):
        near.read_message()
    wait_until(lambda: (used(gateway, "slots"), used(gateway, "tokens")) == (0, 700))


def test_a_stop_ends_both_processes_after_their_requests(start, upstream):
    gateway = start(STREAMS, admin="127.0.0.1:0")
    near, far = open_stream(gateway, upstream)
    gateway.upgrade()
    gateway.process.send_signal(signal.SIGTERM)
    gateway.wait_for_log("(?s)stopping.*stopping")
    far.send(b"7}")
    far.end()
    assert near.read_message().status == 200
    gateway.stop()
    assert used(gateway.start(), "tokens") == 7


def test_settings_that_a_reload_cannot_change_apply(start, tmp_path, unused_port, redis):
    limit = MONTHLY | {"per_node": True}
    gateway = start(listen=f"127.0.0.1:{unused_port}", routes=[{"path": "/", "limit": limit}])
    assert gateway.statuses(3, "/", {"K": "a"}) == [200] * 3
    gateway.reload(
        listen=[f"0.0.0.0:{unused_port}", "127.0.0.1:0"],
        admin="127.0.0.1:0",
        workers=3,
        max_connections=77,
        store=redis.url,
        state_dir=tmp_path / "moved",
    )
    assert "needs a restart or SIGUSR2" in gateway.log
    gateway.upgrade().wait(PATIENCE)
    assert "store has been added" in gateway.log
    metrics = Admin(gateway).metrics()
    assert (metrics["penstock_max_connections"], metrics["penstock_store_up"]) == (77, 1)
    assert gateway.connect(port=gateway.ports(3)[2]).get().status == 200
    with socket.create_connection(("127.0.0.2", unused_port)) as other_interface:
        assert Wire(other_interface).exchange("GET / HTTP/1.0\r\n\r\n").status == 200
    with socket.socket() as rival, pytest.raises(OSError):
        rival.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        rival.bind(("127.0.0.1", unused_port))
    gateway.stop()
    assert (tmp_path / "moved/state.db").exists() and used(gateway.start(), "/", "a") == 3


def test_a_listener_that_the_config_has_dropped_is_closed(start, unused_port):
    gateway = start(listen=["127.0.0.1:0", f"127.0.0.1:{unused_port}"])
    gateway.reload(listen="127.0.0.1:0")
    gateway.upgrade()
    wait_until(lambda: not peers.accepts(unused_port))
    assert gateway.get().status == 200


@pytest.fixture
def linked(new_gateway, tmp_path):
    """A gateway that was started through a link, and a way to put a script in the link's place."""
    link = tmp_path / "penstock"
    link.symlink_to(BINARY)
    gateway = new_gateway()
    gateway.save(routes=[{"path": "/", "limit": {"rate": "3/month"}}])

    def install(script):
        link.unlink(missing_ok=True)
        if script:
            link.write_text(f"#!/bin/sh\n{script}\n")
            link.chmod(0o755)

    return gateway.start(binary=link), install


@pytest.mark.parametrize(
    "script, reason",
    [
        (None, "cannot start .*: no such file"),
        ("exit 7", "exited with status 7"),
        ("kill -SEGV $$", "was ended by signal 11"),
        (f'exec "{BINARY}" run -c /nonexistent', "cannot read it(.|\n)*exited with status 2"),
    ],
    ids=["missing", "exit", "crash", "bad config"],
)
def test_the_old_process_serves_on_if_the_new_one_fails(linked, script, reason):
    gateway, install = linked
    assert gateway.get().status == 200
    install(script)
    gateway.process.send_signal(signal.SIGUSR2)
    gateway.wait_for_log(reason)
    gateway.wait_for_log("the upgrade failed: .*; this process serves on")
    assert gateway.get().status == 200
    install(f'echo the new version >&2; exec "{BINARY}" "$@"')
    gateway.upgrade()
    assert "the new version" in gateway.log and gateway.statuses(2) == [200, 429]


def test_a_new_process_that_hangs_holds_up_neither_requests_nor_a_stop(linked):
    gateway, install = linked
    install("echo hanging as $$ >&2; exec sleep 600")
    gateway.process.send_signal(signal.SIGUSR2)
    hanging = Process(int(gateway.wait_for_log(r"hanging as (\d+)\n")[1]))
    assert gateway.get().status == 200
    gateway.process.send_signal(signal.SIGUSR2)
    gateway.wait_for_log("declining the upgrade: one is under way")
    gateway.stop()
    hanging.wait(PATIENCE)


DIES_AT_THE_SWITCH = """
import json, os, socket, struct
channel = socket.socket(fileno=int(os.environ["PENSTOCK_HANDOVER_FD"]))
channel.setblocking(True)
def say(kind):
    text = json.dumps({"type": kind}).encode()
    channel.sendall(struct.pack("II", len(text), 0) + text)
say("ready")
while True:
    size, more = struct.unpack("II", channel.recv(8, socket.MSG_WAITALL))
    kind = json.loads(channel.recv(size + more, socket.MSG_WAITALL)[:size])["type"]
    if kind == "sync":
        say("synced")
    if kind == "decide":
        break
"""


def test_the_old_process_takes_its_counters_back_if_the_new_one_dies_at_the_switch(linked):
    gateway, install = linked
    gateway.save(routes=[{"path": "/", "limit": {"rate": "200/month"}}])
    gateway.wait_for_log("reloaded")
    install(f"exec python3 -c '{DIES_AT_THE_SWITCH}'")
    with repeating(lambda: gateway.get().status) as statuses:
        gateway.process.send_signal(signal.SIGUSR2)
        gateway.wait_for_log("the upgrade failed")
        wait_until(lambda: statuses[-1] == 429)
    assert statuses.count(200) == 200 and set(statuses) == {200, 429}


def test_systemd_is_told_of_the_new_main_process_which_is_not_the_old_one_s_child(start, cleanup):
    manager = cleanup.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
    manager.bind(name := f"\0penstock-test-{os.getpid()}")
    manager.settimeout(PATIENCE)
    gateway = start(env={"NOTIFY_SOCKET": "@" + name[1:]})
    assert manager.recv(100) == b"READY=1"
    old = gateway.upgrade()
    assert manager.recv(100) == b"MAINPID=%d\nREADY=1" % gateway.process.pid
    with open(f"/proc/{gateway.process.pid}/status") as status:
        assert f"PPid:\t{old.pid}\n" not in status


@pytest.mark.parametrize("init", [None, "tini"])
def test_a_container_s_main_process_declines(start, tmp_path, init):
    wrapper = ["unshare", "--map-root-user", "--pid", "--fork", "--mount-proc", "--kill-child"]
    try:
        peers.run(*wrapper, "true")
    except AssertionError:
        pytest.skip("this system allows no process namespace")
    if init:
        wrapper += [shutil.copy("/bin/sh", tmp_path / init), "-c", '"$@"; true', init]
    gateway = start(wrapper=wrapper)
    outer, pid = gateway.process, gateway.process.pid
    for _ in range(2 if init else 1):
        with open(f"/proc/{pid}/task/{pid}/children") as children:
            pid = int(children.read())
    gateway.process = Process(pid)
    gateway.replaced.append(outer)
    gateway.process.send_signal(signal.SIGUSR2)
    gateway.wait_for_log("declining the upgrade: .*end the container")
    assert gateway.get().status == 200
