"""Bounds and crashes at a scale that is too slow for the end-to-end tests."""

import collections
import contextlib
import email.utils
import glob
import itertools
import random
import resource
import shutil
import sqlite3
import subprocess
import threading
import time
from typing import Any, Iterable, Iterator

import jwt
import pytest
from caps import container
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from harness import BINARY, PATIENCE, SANITIZED, Closed, in_background, in_parallel, peers
from harness import let_time_pass, repeating, wait_until

MIB = 1 << 20
measures_memory = pytest.mark.skipif(SANITIZED, reason="a sanitizer's bookkeeping hides the figure")


def keyed(rate: str, **more: Any) -> list[dict[str, Any]]:
    return [{"path": "/", "limit": {"rate": rate, "per": "header:K"} | more}]


@pytest.fixture
def demo(new_gateway: Any) -> Any:
    """Like `start`, with the built-in upstream, which is far quicker than the harness's."""

    def run(env: Any = None, wrapper: Iterable[str] = (), **settings: Any) -> Any:
        gateway = new_gateway()
        gateway.save(**settings)
        return gateway.start("demo", env=env, wrapper=wrapper)

    return run


def pour(gateway: Any, keys: Iterable[object], field: str = "K") -> int:
    """Pipelines a request for each key, and returns how many were admitted."""
    heads = [f"HEAD / HTTP/1.1\r\nHost: a\r\n{field}: {key}\r\n\r\n" for key in keys]
    with contextlib.closing(gateway.wire()) as wire:
        in_background(wire.send, "".join(heads) + "HEAD / HTTP/1.1\r\n\r\n")
        # The last request has no Host, and so ends the connection.
        return int(wire.read_to_close().count(b"HTTP/1.1 200"))


def test_15000_idle_connections_leave_room_for_traffic(demo: Any, many_files: None) -> None:
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    assert most >= 16_000, "this needs a hard limit of 16,000 open files"
    gateway = demo(max_connections=15_500)
    assert gateway.get().status == 200
    before, descriptors = gateway.memory(), gateway.descriptors()
    idle = []
    for _ in range(15_000):
        idle.append(gateway.connect())
        assert idle[-1].get().status == 200
    each = (gateway.memory() - before) / len(idle)
    replies = peers.wrk(gateway.url)
    assert {client.get().status for client in idle} == {200}
    print(f"{each:.0f} bytes for each idle connection; {replies} replies in a second beside them")
    assert SANITIZED or each < 2000
    gateway.disconnect()
    # Each of wrk's connections may have left one to the upstream, which is in the same process.
    wait_until(lambda: gateway.descriptors() <= descriptors + 2 * 20, "the sockets to be closed")


@contextlib.contextmanager
def new_keys_arriving(gateway: Any, prefix: object) -> Iterator[None]:
    stop = threading.Event()

    def send() -> None:
        with contextlib.suppress(Closed, ConnectionError):
            while not stop.wait(0.02):
                pour(gateway, (f"{prefix}-{random.random()}" for _ in range(200)))

    sender = in_background(send)
    yield
    stop.set()
    sender.result()


def test_an_upgrade_with_millions_of_counters_keeps_no_request_waiting(demo: Any) -> None:
    keys = 100_000 if SANITIZED else 3_000_000
    gateway = demo(routes=keyed("1/1000h"))
    for start in range(0, keys, 50_000):
        assert pour(gateway, range(start, start + 50_000)) == 50_000
    fresh = itertools.count(keys)

    def time_request() -> float:
        began = time.monotonic()
        assert gateway.get("/", {"K": next(fresh)}).status == 200
        return time.monotonic() - began

    with repeating(time_request) as times, new_keys_arriving(gateway, "more"):
        began = time.monotonic()
        old = gateway.upgrade()
        took = time.monotonic() - began
        old.wait(PATIENCE)
    print(
        f"{keys} counters handed over in {took:.1f} s; the longest request took {max(times):.3f} s"
    )
    assert max(times) < 1
    sample = [*range(0, keys, 97), *range(keys, keys + len(times))]
    assert pour(gateway, sample) == 0
    gateway.stop()
    assert pour(gateway.start("demo"), sample) == 0


def check_copy_of(state: Any, scratch: Any) -> None:
    """A copy, so that it is the gateway that recovers the file itself."""
    shutil.copytree(state, scratch)
    with contextlib.closing(sqlite3.connect(scratch / "state.db")) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    shutil.rmtree(scratch)


def test_fifty_kills_during_saves_leave_the_state_file_whole(demo: Any, tmp_path: Any) -> None:
    gateway, restored = demo(routes=keyed("1/1000h", algorithm="sliding-window")), [0]
    state = gateway.folder / ".penstock"

    def await_write() -> None:
        def stamps() -> list[int]:
            return [file.stat().st_mtime_ns for file in state.glob("state.db*")]

        before, deadline = stamps(), time.monotonic() + 30
        while stamps() == before:
            assert time.monotonic() < deadline, "nothing is being saved"

    for kill in range(50):
        assert pour(gateway, [f"marker-{kill}"]) == 1
        with new_keys_arriving(gateway, kill):
            let_time_pass(1, "a crash may lose the last second")
            await_write()
            gateway.kill()
        check_copy_of(state, tmp_path / "copy")
        gateway.start("demo")
        restored.append(int(gateway.wait_for_log(r"(\d+) restored")[1]))
        assert restored[-1] > restored[-2]
        assert pour(gateway, (f"marker-{earlier}" for earlier in range(kill + 1))) == 0
    print(f"{restored[-1]} counters after 50 kills")


@measures_memory
@pytest.mark.parametrize("algorithm, keys", [("fixed-window", 400_000), ("sliding-window", 60_000)])
def test_a_flood_of_keys_stays_under_a_container_s_memory(
    demo: Any, algorithm: str, keys: int
) -> None:
    cap = 24 * MIB
    gateway = demo(wrapper=container(cap), routes=keyed("1/1000h", algorithm=algorithm))
    admitted = peak = 0
    for start in range(0, keys, 10_000):
        admitted += pour(gateway, range(start, start + 10_000))
        peak = max(peak, gateway.memory())
    print(f"{admitted} of {keys} keys admitted, in {peak / MIB:.1f} MiB of 24")
    gateway.wait_for_log("holds max_keys counters")
    assert 10_000 < admitted < keys and peak < cap
    assert pour(gateway, range(1000)) == 0


@pytest.mark.skipif(SANITIZED, reason="a sanitizer has to be the first library loaded")
def test_a_leap_of_the_clock_that_is_undone_loses_no_quota(demo: Any, tmp_path: Any) -> None:
    offset = tmp_path / "offset"

    def set_clock(days: int) -> None:
        (tmp_path / "draft").write_text(f"+{days}d")
        (tmp_path / "draft").replace(offset)

    def await_clock(days: int) -> None:
        def error() -> float:
            date = email.utils.parsedate_to_datetime(gateway.get().headers["Date"])
            return abs(float(date.timestamp()) - time.time() - days * 86_400)

        set_clock(days)
        # Connections go to the workers in turn, and each reads the clock at its own tick.
        wait_until(lambda: all(error() < 60 for _ in range(8)), "the clock to move")

    set_clock(0)
    env = {
        "LD_PRELOAD": glob.glob("/usr/lib/*/faketime/libfaketimeMT.so.1")[0],
        "FAKETIME_TIMESTAMP_FILE": str(offset),
        "FAKETIME_CACHE_DURATION": "1",
        "FAKETIME_DONT_FAKE_MONOTONIC": "1",
    }
    gateway = demo(env=env, routes=keyed("1/month"))
    assert pour(gateway, range(1000)) == 1000
    await_clock(100)
    assert pour(gateway, range(1000, 5000)) == 4000
    let_time_pass(6, "longer than the sweeper takes to visit every counter")
    await_clock(0)
    assert pour(gateway, range(1000)) == 0


@measures_memory
def test_a_flood_of_forged_tokens_takes_bounded_memory(demo: Any) -> None:
    key: Any = ec.generate_private_key(ec.SECP256R1())
    form = serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
    gateway = demo(
        workers=1,
        jwt={"public_key": key.public_key().public_bytes(*form).decode()},
        routes=keyed("9/h", per="jwt:sub", missing="reject"),
    )
    good = jwt.encode({"sub": "ann"}, key, "ES256")
    header, _, signature = good.split(".")
    readings = []
    for start in range(0, 150_000, 50_000):
        claims = (b'{"sub":"%d"}' % number for number in range(start, start + 50_000))
        forged = (f"{header}.{jwt.utils.base64url_encode(c).decode()}.{signature}" for c in claims)
        assert pour(gateway, forged, "Authorization") == 0
        readings.append(gateway.memory())
    print("after each 50,000 tokens:", *(f"{reading / MIB:.1f} MiB" for reading in readings))
    assert readings[-1] - readings[0] < MIB
    assert pour(gateway, [good], "Authorization") == 1


@measures_memory
def test_an_outage_keeps_100000_counters_for_redis(demo: Any, redis: Any) -> None:
    gateway = demo(workers=1, store=redis.url, routes=keyed("1/1000h", max_keys=1_000_000))
    redis.kill()
    before = gateway.memory()
    assert pour(gateway, range(150_000)) == 150_000
    grown = gateway.memory() - before
    redis.start()
    wait_until(lambda: redis("DBSIZE") >= 100_000, "the counts to reach Redis", 120)
    print(f"{len(redis.counters())} of 150,000 counters passed on; {grown / MIB:.1f} MiB")
    assert len(redis.counters()) == 100_000 and grown < 100 * MIB


@measures_memory
def test_a_config_may_have_256_mib(tmp_path: Any) -> None:
    file = tmp_path / "routes.yaml"

    def check() -> Any:
        capped = ["prlimit", f"--as={3 << 30}", "--cpu=60", BINARY, "check", "-c", file]
        return subprocess.run(capped, capture_output=True, text=True)

    with file.open("w") as config:
        config.write("routes: [{path: /, upstream: 'http://127.0.0.1:1'}]\n#".ljust(256 * MIB))
        config.flush()
        assert check().returncode == 0
        config.truncate(64 << 30)
    assert "larger than 256 MiB" in check().stderr
    file.unlink()


@pytest.mark.parametrize("count, status", [(250_000, 0), (1_000_000, 1)])
def test_a_replay_holds_250000_requests_in_flight(
    new_gateway: Any, count: int, status: int
) -> None:
    gateway = new_gateway()
    gateway.save(routes=[{"path": "/", "limit": {"concurrency": 10_000_000}}])
    line = '{"start_time":"2027-01-04T12:00:00.5Z","request_time":60,"request":"GET / HTTP/1.1"}\n'
    command = [BINARY, "simulate", "-c", gateway.file, "-"]
    result = subprocess.run(command, input=line * count, capture_output=True, text=True)
    assert result.returncode == status, result.stderr
    assert ("over 250,000 requests" in result.stderr) == (status == 1)


def test_one_node_admits_no_more_than_its_limit_as_outages_end(demo: Any, redis: Any) -> None:
    gateway = demo(workers=2, store={"url": redis.url, "timeout": "20s"}, routes=keyed("3/1000h"))
    began = time.monotonic()

    def call(_: int) -> list[int]:
        client, admitted = gateway.connect(), []
        while (elapsed := time.monotonic() - began) < 10:
            key = int(elapsed * 6) - random.randrange(4)
            if client.get("/", {"K": key}).status == 200:
                admitted.append(key)
            let_time_pass(random.uniform(0, 0.15), "calls fall at random points of an outage")
        return admitted

    callers = in_background(in_parallel, 4, call)
    while not callers.done():
        for maxmemory in 1, 0:
            let_time_pass(0.5, "the length of each outage, and of the gap after it")
            redis("CONFIG", "SET", "maxmemory", maxmemory)
    admitted = collections.Counter(key for keys in callers.result() for key in keys)
    assert max(admitted.values()) == 3
