"""One budget for all that callers can make the gateway hold."""

import json

import pytest
from harness import H1, H2C, SANITIZED, Client, floods, frames, in_parallel, penstock, repeating
from harness import wait_until, wait_until_steady
from harness.admin import Admin
from harness.floods import KIB, MIB
from harness.frames import Frames
from hyperframe import frame

LOGIN = json.dumps({"user": "ann"}).encode()
REFUSALS = "penstock_buffer_memory_refusals_total"
HELD = "penstock_buffer_memory_bytes"


@pytest.fixture
def flooded(start, upstream, many_files):
    def run(buffer_memory="64MiB", **settings):
        upstream.handler = floods.answer
        settings = {"routes": floods.ROUTES, "listen": floods.LISTENERS} | settings
        return start(buffer_memory=buffer_memory, admin="127.0.0.1:0", **settings)

    return run


@pytest.mark.parametrize("source", ["127.0.0.2", "127.0.0.1"], ids=["apart", "same address"])
@pytest.mark.parametrize("flood", floods.ALL, ids=lambda flood: flood.__name__)
def test_a_flood_stays_within_the_budget_and_hurts_only_its_sender(flooded, flood, source):
    gateway = flooded()
    client = gateway.connect()
    assert client.request("POST", "/login", body=LOGIN).status == 200
    idle = gateway.memory()

    def log_in():
        return {each.request("POST", "/login", body=LOGIN).status for each in (client, gateway)}

    with repeating(log_in) as statuses:
        flood(gateway, source)
        wait_until(lambda: Admin(gateway).metrics()[REFUSALS] > 0, "a refusal")
    assert set.union(*statuses) == {200}
    gateway.wait_for_log("buffer_memory is full")
    gateway.disconnect()
    wait_until(lambda: Admin(gateway).metrics()[HELD] < MIB, "the memory to be freed")
    # A sanitizer's own bookkeeping hides these.
    if not SANITIZED:
        assert gateway.memory("VmHWM") < 150_000_000
        wait_until(lambda: gateway.memory() < idle + 6 * MIB, "the process to shrink")


def test_the_caller_that_holds_most_is_refused_before_a_larger_request(flooded):
    gateway = flooded()
    upload = gateway.connect().start("POST", "/login", length=MIB)
    upload.send(b"user=ann&".ljust(MIB - 1, b"x"))
    floods.indexed_heads(gateway, "127.0.0.2")
    upload.send(b"x")
    assert upload.read_message().status == 200


def test_callers_behind_a_balancer_are_told_apart(flooded):
    gateway = flooded("8MiB", trusted_proxies=["127.0.0.1"], workers=1)
    upload = gateway.connect().start("POST", "/login", {"X-Forwarded-For": "192.0.2.1"}, MIB)
    upload.send(b"user=ann&".ljust(MIB - 1, b"x"))
    fields = {"X-Forwarded-For": "192.0.2.2", "X-Filler": "x" * 50_000}
    waiting = [gateway.connect().start("GET", "/queue", fields) for _ in range(200)]
    gateway.wait_for_log("buffer_memory is full")
    refusal = waiting[5].read_message()
    assert (refusal.status, refusal.headers["Retry-After"]) == (503, "1")
    assert Admin(gateway).metrics()['penstock_requests_total{route="/queue",outcome="overloaded"}']
    upload.send(b"x")
    assert upload.read_message().status == 200


@pytest.mark.parametrize("protocol", [H1, H2C], ids=str)
def test_replies_that_one_caller_behind_a_balancer_does_not_read_cost_no_other(flooded, protocol):
    gateway = flooded("16MiB", trusted_proxies=["127.0.0.1"], workers=1)
    gateway.connect().start("GET", "/queue")
    assert gateway.get().status == 200
    waiter = gateway.connect().start("PUT", "/queue", {"X-Forwarded-For": "192.0.2.1"}, MIB)
    waiter.send(bytes(MIB))
    gateway.protocol = protocol
    quiet = gateway.connect().start("PUT", "/", {"X-Forwarded-For": "192.0.2.3"}, 1)
    gateway.protocol = H2C
    client = quiet.connection if protocol.is_h2 else gateway.connect().connection
    for _ in range(120):
        Client(client).start("GET", "/large", {"X-Forwarded-For": "192.0.2.2"})
    gateway.wait_for_log("buffer_memory is full")
    quiet.send(b"x")
    quiet.end()
    assert quiet.read_message().status == 200
    waiter.connection.half_close()
    gateway.protocol = H1
    waiter.connection.read_to_close()
    assert not waiter.connection.was_reset


def test_reading_ahead_leaves_memory_for_others_and_goes_on_when_there_is_more(flooded):
    gateway = flooded("16MiB", workers=1)
    admin = Admin(gateway)
    gateway.connect().start("GET", "/queue")
    assert gateway.get().status == 200
    upload = f"PUT /queue HTTP/1.1\r\nHost: a\r\nContent-Length: {MIB}\r\n\r\n" + "x" * MIB
    leaving, *others = (gateway.wire() for _ in range(17))
    for wire in others:
        wire.send(upload)
    assert wait_until_steady(lambda: admin.metrics()[HELD]) < 10 * MIB
    leaving.send(upload)
    leaving.close()
    wait_until_steady(lambda: admin.metrics()[HELD])
    for wire in others:
        wire.reset()
    wait_until(lambda: admin.metrics()["penstock_connections"] == 1, "every hang-up to be seen")


def test_nothing_is_read_ahead_while_the_store_is_asked(fleet, redis):
    [gateway] = fleet("admin: 127.0.0.1:0\nroutes: [{path: /, limit: 0/s}]", size=1)
    admin = Admin(gateway)
    with redis.frozen():
        for _ in range(8):
            gateway.connect().start("PUT", "/", length=MIB).send(bytes(MIB))
        wait_until(lambda: admin.metrics()[HELD] > MIB / 2)
        assert wait_until_steady(lambda: admin.metrics()[HELD]) < 4 * MIB


def test_callers_that_hold_the_same_are_not_all_refused_at_once(flooded):
    gateway = flooded("8MiB", workers=1)
    callers = 235
    for caller in range(2, 2 + callers):
        gateway.connect(f"127.0.0.{caller}").start("GET", "/queue", {"X-Filler": "x" * 30_000})
    # The one worker has read them all by the time that it answers this.
    assert gateway.get().status == 200
    assert wait_until(lambda: Admin(gateway).metrics()[REFUSALS]) < callers / 4


def test_http2_windows_shrink_while_memory_is_short_and_then_grow_again(flooded):
    gateway = flooded("8MiB", workers=1)
    watcher = Frames(gateway.wire())

    def next_window():
        watcher.send(frames.PING, 0, 0, bytes(8))
        window = None
        while (news := watcher.read()).type != frames.PING:
            if news.type == frames.SETTINGS and news.settings:
                window = news.settings[frame.SettingsFrame.INITIAL_WINDOW_SIZE]
                watcher.send(frames.SETTINGS, frames.ACK)
        return window

    heavy = [gateway.wire("127.0.0.2") for _ in range(90)]
    for wire in heavy:
        wire.send("GET / HTTP/1.1\r\nX-Filler: " + "x" * 60_000)
    assert wait_until(next_window) == 16 * KIB
    for wire in heavy:
        wire.close()
    assert wait_until(next_window) == 256 * KIB


def test_large_bodies_wait_for_memory_and_are_not_refused(flooded):
    gateway = flooded("16MiB")
    fields = {"Content-Type": "application/json"}
    body = json.dumps({"user": "ann", "photo": "x" * 1_000_000}).encode()
    statuses = in_parallel(24, lambda _: gateway.request("POST", "/login", fields, body).status)
    assert statuses == [200] * 24


def test_the_budget_follows_a_reload(flooded):
    gateway = flooded("1GiB", workers=1)
    floods.queued(gateway, None, 2, frames.request("/queue") + [("x", "x" * 3900)] * 15)
    wait_until(lambda: Admin(gateway).metrics()[HELD] > 14 * MIB)
    gateway.reload(buffer_memory="8MiB")
    wait_until(lambda: Admin(gateway).metrics()[HELD] < 8 * MIB)
    assert Admin(gateway).metrics()["penstock_buffer_memory_limit_bytes"] == 8 * MIB


@pytest.mark.parametrize("value", ["64", "1MiB", "lots", "-1"])
def test_a_budget_that_is_too_small_or_no_size_is_an_error(new_gateway, value):
    gateway = new_gateway()
    gateway.save(buffer_memory=value)
    result = penstock("check", "-c", gateway.file)
    assert result.returncode == 2 and "size" in result.stderr


@pytest.mark.parametrize("store", [False, True], ids=["alone", "with a store"])
def test_limits_that_need_no_body_are_checked_before_it_is_read(start, fleet, store):
    routes = """
        routes:
          - path: /
            limits:
              - {name: address, rate: 2/month, per: ip, ban: 1h}
              - {name: user, rate: 9/month, per: "body:user"}
    """
    gateway = fleet(routes, size=1)[0] if store else start(routes)
    replies = [gateway.request("POST", "/", body=LOGIN) for _ in range(2)]
    assert ['"address";r=1' in reply.headers["RateLimit"] for reply in replies] == [True, False]
    assert [reply.status for reply in replies] == [200, 200]
    for fields in {}, {"Expect": "100-continue"}:
        assert gateway.connect().start("POST", "/", fields, 500 * KIB).read_head().status == 429
    other = gateway.request("POST", "/", body=LOGIN.ljust(500 * KIB), source="127.0.0.2")
    assert other.status == 200 and '"user";r=6' in other.headers["RateLimit"]


def test_a_stranger_is_rejected_before_its_body_is_read(start):
    clients = {"key": "header:K", "unknown": "reject", "list": [{"name": "ann", "keys": ["k"]}]}
    gateway = start(clients=clients, routes=floods.ROUTES)
    assert gateway.connect().start("POST", "/login", length=KIB).read_head().status == 401
    assert gateway.request("POST", "/login", {"K": "k"}, LOGIN).status == 200


def many_clients(edition):
    clients = [{"name": f"client-{number}", "keys": [f"key-{number}"]} for number in range(10_000)]
    cost = {"reserve": 1, "from": "json:cost"}
    return {
        "clients": {"key": "header:K", "list": clients},
        "limits": {
            "spend": {"rate": f"{1000 + edition}/month", "per": "client", "cost": cost},
            "slots": {"concurrency": 100, "per": "client"},
        },
        "routes": [{"path": "/", "limits": ["spend", "slots"]}],
    }


def test_an_open_stream_does_not_keep_the_config_that_it_began_under(start, upstream):
    upstream.manual()
    gateway = start(admin="127.0.0.1:0", log={"access": "stdout"}, **many_clients(0))
    streams, readings = [], []
    for edition in range(1, 3 if SANITIZED else 13):
        streams.append((gateway.connect().start("GET", "/", {"K": "key-7"}), upstream.next()))
        streams[-1][1].respond()
        streams[-1][1].send(b'{"co')
        gateway.reload(**many_clients(edition))
        readings.append(gateway.memory())
    wait_until(lambda: SANITIZED or gateway.memory() < readings[0] + 2 * MIB, "the configs to go")

    for near, far in streams:
        far.send(b'st": 5}')
        far.end()
        assert near.read_message().status == 200
    admin = Admin(gateway)
    wait_until(lambda: admin.usage("slots", "client-7")["used"] == 0)
    assert admin.usage("spend", "client-7")["used"] == 5 * len(streams)
    assert admin.metrics()['penstock_responses_total{route="/",class="2xx"}'] == len(streams)
    wait_until(lambda: gateway.output.count('client="client-7"') == len(streams))


def test_requests_of_every_kind_outlast_their_config(start, new_upstream):
    upstream = new_upstream(H2C)
    upstream.manual()
    routes = """
        clients: {key: "header:K", list: [{name: ann, keys: [k], plan: gold}]}
        routes:
          - path: /login
            limit: {rate: %d/month, per: "body:user"}
          - path: /
            request_headers: {X-Secret: %s}
            limits:
              - {name: slots, concurrency: 1, max_wait: 1min}
              - {name: calls, rate: {default: 1/month, gold: 7/month}, per: client}
    """
    settings = {"log": {"access": "stdout"}, "admin": "127.0.0.1:0", "workers": 1}
    gateway = start(routes % (5, "old"), **upstream.settings(), **settings)
    forwarded, first = gateway.connect().start("GET", "/", {"K": "k"}), upstream.next()
    queued = gateway.connect().start("GET", "/", {"K": "k"})
    uploading = gateway.connect().start("POST", "/login", {"Expect": "100-continue"}, 20)
    assert uploading.read_head().status == 100

    gateway.reload(routes.replace("/login\n", "/login\n            max_body: 10\n") % (9, "new"))
    # It is decided by the new config, once the others have moved to an excerpt of the old.
    assert uploading.read_message().status == 413
    first.reply()
    second = upstream.next()
    assert second.head.headers["X-Secret"] == "old"
    second.reply()
    for stream, left in (forwarded, 6), (queued, 5):
        assert f'"calls";r={left}' in stream.read_message().headers["RateLimit"]
    wait_until(lambda: gateway.output.count('client="ann"') == 2)
