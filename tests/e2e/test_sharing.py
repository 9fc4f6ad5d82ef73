"""One caller, or one slow upstream, leaves connections for the others."""

import pytest
from harness import H2C, Closed, floods, wait_until, wait_until_steady
from harness.admin import Admin
from harness.frames import Frames, request
from hyperframe import frame

FEW_FILES = ["prlimit", "--nofile=512:512"]


@pytest.fixture
def slow(new_upstream):
    server = new_upstream()
    server.handler = lambda stream: stream.wait_for_abort()
    return server


def test_streams_to_a_slow_upstream_leave_descriptors_for_another(start, slow):
    routes = [{"path": "/slow", "upstream": slow.url}, {"path": "/"}]
    gateway = start(routes=routes, wrapper=FEW_FILES)
    for caller in range(2, 10):
        floods.queued(gateway, f"127.0.0.{caller}", 1, request("/slow"))
    wait_until(lambda: len(slow.connections) > 150)
    assert wait_until_steady(lambda: len(slow.connections)) < 192
    clients = [gateway.connect() for _ in range(8)]
    assert [client.get().status for client in clients * 10] == [200] * 80


def test_one_caller_s_streams_leave_descriptors_for_others_on_the_same_route(start, upstream):
    upstream.handler = lambda stream: (
        stream.reply() if "X-Quick" in stream.head.headers else stream.wait_for_abort()
    )
    routes = [{"path": "/other"}, {"path": "/", "limit": "9999/month"}]
    gateway = start(routes=routes, wrapper=FEW_FILES, admin="127.0.0.1:0")
    floods.queued(gateway, None, 8, request("/"))
    wait_until(lambda: len(upstream.connections) >= 144)
    assert Admin(gateway).usage("/")["used"] == len(upstream.connections) == 144

    refusal = gateway.get("/", {"X-Quick": 1})
    assert (refusal.status, refusal.headers["Retry-After"]) == (503, "1")
    assert gateway.statuses(4, "/other", {"X-Quick": 1}) == [200] * 4
    assert gateway.statuses(4, "/", {"X-Quick": 1}, "127.0.0.2") == [200] * 4
    gateway.disconnect()
    wait_until(lambda: gateway.get("/", {"X-Quick": 1}).status == 200)


def test_idle_connections_to_one_upstream_make_way_for_another_s(start, new_upstream):
    servers = [new_upstream() for _ in range(4)]
    routes = [{"path": f"/{index}", "upstream": each.url} for index, each in enumerate(servers)]
    gateway = start(routes=routes, wrapper=FEW_FILES, workers=1, protocol=H2C)
    clients = gateway.connect(), gateway.connect()
    for index, server in enumerate(servers):
        server.manual()
        streams = [(client.start("GET", f"/{index}"), server.next()) for client in clients * 70]
        for near, far in streams:
            far.reply()
            assert near.read_message().status == 200


def test_a_slow_upstream_leaves_client_connections_for_another(start, slow):
    routes = [{"path": "/slow", "upstream": slow.url, "limit": "999/month"}, {"path": "/"}]
    gateway = start(routes=routes, max_connections=32, workers=1, admin="127.0.0.1:0")
    for count in range(1, 29):
        gateway.connect(f"127.0.0.{count}").start("GET", "/slow")
        wait_until(lambda: len(slow.connections) == count)
    assert gateway.statuses(9, "/slow") == [503] * 9
    assert gateway.statuses(9, "/") == [200] * 9
    assert Admin(gateway).usage("/slow")["used"] == 28


def test_one_caller_does_not_use_up_an_upstream_s_share_of_client_connections(start, slow):
    routes = [{"path": "/other", "upstream": slow.url}, {"path": "/a"}, {"path": "/"}]
    gateway = start(routes=routes, max_connections=48, workers=1)
    for target in ["/a"] * 40 + ["/"] * 6:
        gateway.connect("127.0.0.2").start("POST", target, length=9)
    assert gateway.get(source="127.0.0.2").status == 503
    assert gateway.statuses(3, "/a") == [200] * 3


def fill(gateway, upstream, count):
    upstream.manual()
    streams = [(gateway.connect().start(), upstream.next()) for _ in range(count)]
    upstream.handler = upstream.record
    return streams


def test_a_caller_with_every_connection_gives_its_newest_to_another(start, upstream):
    gateway = start(max_connections=10, workers=1, admin="127.0.0.1:0")
    *older, (newest, _) = fill(gateway, upstream, 10)
    assert gateway.get().status == 503
    assert Admin(gateway).metrics()["penstock_connections_refused_total"] == 1
    assert gateway.get(source="127.0.0.2").status == 200
    with pytest.raises(Closed):
        newest.read_head()
    for near, far in older:
        far.reply()
        assert near.read_message().status == 200


def test_a_balancer_may_have_every_connection(start, upstream):
    gateway = start(max_connections=10, workers=1, trusted_proxies=["127.0.0.1"])
    fill(gateway, upstream, 10)
    assert gateway.get(source="127.0.0.2").status == 503


def test_refused_connections_that_stay_open_do_not_lock_a_newcomer_out(start, upstream):
    gateway = start(max_connections=1, workers=1)
    [(near, far)] = fill(gateway, upstream, 1)
    for _ in range(40):
        gateway.wire().read_to_close()
    far.reply()
    assert near.read_message().status == 200
    assert gateway.get().status == 200


def test_a_burst_at_the_bound_takes_the_places_of_idle_connections(start):
    gateway = start(max_connections=200, routes=[{"path": "/", "limit": "0/s"}])
    assert {gateway.connect().get().status for _ in range(200)} == {429}
    with gateway.frozen():
        streams = [gateway.connect().start() for _ in range(150)]
    assert [stream.read_head().status for stream in streams] == [429] * 150


COSTLY_PATH = "/" + "a/" * 1800 + "..%2F%5C\\;x"


def test_a_read_full_of_costly_heads_takes_turns_with_other_connections(start):
    gateway = start(routes=[{"path": "/", "limit": "999/month"}], workers=1, usage_path="/usage")
    other, flood = gateway.connect(), Frames(gateway.wire())
    other.get("/usage")
    flood.ping()
    with gateway.frozen():
        heads = (flood.encode_headers(n, request(COSTLY_PATH)) for n in range(1, 200, 2))
        flood.wire.send(b"".join(heads))
        asked = other.start("GET", "/usage")
    assert asked.read_message().json()["limits"][0]["used"] < 50
    assert {flood.until(frame.HeadersFrame).fields[":status"] for _ in range(100)} == {"200"}


def test_a_pipeline_of_costly_heads_is_answered_whole(start):
    wire = start(routes=[{"path": "/", "limit": "0/s"}]).wire()
    wire.send(f"GET {COSTLY_PATH} HTTP/1.1\r\nHost: a\r\n\r\n" * 100)
    assert {wire.read_response().status for _ in range(100)} == {429}


def test_the_readings_of_a_long_path_are_bounded(gateway):
    assert gateway.get(COSTLY_PATH).status == gateway.get("/" + "a" * 60_000 + ";x").status == 200
    assert gateway.get("/a" * 300 + COSTLY_PATH).status == 400
