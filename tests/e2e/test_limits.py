"""Algorithms, waiting, costs and bans, through the real proxy."""

import json
import time

import pytest

from harness import SANITIZED, in_parallel, wait_until
from harness.frames import DATA, RST_STREAM, Frames, number, request

BUDGET = {
    "rate": "1000/h",
    "align": "first-request",
    "cost": {"reserve": 400, "from": "json:usage.total"},
}


def limited(limit):
    return {"routes": [{"path": "/", "limit": limit}], "usage_path": "/usage"}


def used(gateway):
    return gateway.get("/usage").json()["limits"][0]["used"]


@pytest.mark.parametrize("algorithm", ["sliding-window", "token-bucket"])
def test_parallel_requests_get_exactly_the_limit(start, upstream, algorithm):
    gateway = start(**limited({"rate": "50/day", "algorithm": algorithm}))
    statuses = sum(in_parallel(20, lambda _: gateway.statuses(6)), [])
    assert (statuses.count(200), statuses.count(429), len(upstream.requests)) == (50, 70, 50)


@pytest.mark.parametrize("algorithm", ["fixed-window", "sliding-window", "token-bucket"])
def test_a_new_caller_may_send_several_at_once(start, algorithm):
    gateway = start(**limited({"rate": "30/s", "algorithm": algorithm, "per": "ip"}))
    assert in_parallel(5, lambda _: gateway.get().status) == [200] * 5


def test_max_wait_paces_requests_instead_of_refusing_them(start):
    limit = {"rate": "10/s", "algorithm": "token-bucket", "burst": 1, "max_wait": "20s"}
    gateway = start(**limited(limit))
    began = time.monotonic()
    assert in_parallel(6, lambda _: gateway.get().status) == [200] * 6
    assert time.monotonic() - began >= 0.5


def test_jitter_holds_a_request_and_then_forwards_it(start):
    gateway = start(**limited({"rate": "3/h", "align": "first-request", "jitter": "200ms"}))
    assert gateway.statuses(4) == [200, 200, 200, 429]


def test_a_slot_is_freed_by_a_reply_or_a_hang_up(start, upstream):
    upstream.manual()
    gateway = start(**limited({"concurrency": 2}))
    answered = gateway.connect().start()
    answering = upstream.next()
    abandoned = gateway.connect().start()
    watching = upstream.next()
    refused = gateway.get()
    assert (refused.status, refused.headers["Retry-After"]) == (429, "1")
    answering.reply(200)
    assert answered.read_message().status == 200
    abandoned.abort()
    watching.wait_for_abort()
    watching.connection.close()
    wait_until(lambda: used(gateway) == 0)


def test_waiters_on_any_worker_take_turns_in_one_slot(start, upstream):
    gateway = start(**limited({"concurrency": 1, "max_wait": "1min"}))
    running, crowds = [], []

    def answer(stream):
        stream.read_message()
        running.append(stream)
        crowds.append(used(gateway) * len(running))
        running.pop()
        stream.reply(200)

    upstream.handler = answer
    assert in_parallel(12, lambda _: gateway.get().status) == [200] * 12
    assert crowds == [1] * 12


def test_a_waiter_whose_time_runs_out_is_refused(start, upstream):
    upstream.manual()
    gateway = start(**limited({"concurrency": 1, "max_wait": "100ms"}))
    gateway.connect().start()
    upstream.next()
    assert gateway.get().status == 429


def test_streams_reserve_and_then_settle_on_their_last_event(start, upstream):
    upstream.manual()
    gateway = start(**limited(BUDGET))
    pairs = [
        (gateway.connect().start(headers={"Accept-Encoding": "gzip"}), upstream.next())
        for _ in range(2)
    ]
    assert gateway.statuses(3) == [429] * 3
    for caller, server in pairs:
        assert server.read_message().headers["Accept-Encoding"] == "identity"
        server.respond(200, {"Content-Type": "text/event-stream"})
        server.send(b'data: {"text":"a"}\n\n')
        caller.read_head()
        assert caller.read_exactly(20) == b'data: {"text":"a"}\n\n'
        server.send(b'data: {"usage":{"total":300}}\n\ndata: [DONE]\n\n')
        server.end()
    wait_until(lambda: used(gateway) == 600)


def test_hanging_up_makes_nothing_cheaper(start, upstream):
    upstream.manual()
    gateway = start(**limited(BUDGET))
    caller, server = gateway.connect().start(), upstream.next()
    server.respond(200, {"Content-Type": "application/json"})
    server.send(b'{"text":"')
    caller.read_head()
    caller.abort()
    assert used(gateway) == 400
    server.send(b"a" * 300_000 + b'","usage":{"total":900}}')
    server.end()
    wait_until(lambda: used(gateway) == 900)


def post_without_ending(gateway, upstream):
    """To an HTTP/1 upstream the request is whole, while its client can still spoil it."""
    upstream.manual()
    frames = Frames(gateway.wire())
    frames.headers(1, request("/", "POST") + [("content-length", "2")], 0)
    frames.send(DATA, 0, 1, b"{}")
    server = upstream.next()
    assert server.read_message().body == b"{}"
    return frames, server


@pytest.mark.parametrize("spoiler", ["reset", "bad trailers"])
def test_spoiling_a_forwarded_request_makes_nothing_cheaper(start, upstream, spoiler):
    gateway = start(**limited(BUDGET | {"count_statuses": ["2xx"]}))
    frames, server = post_without_ending(gateway, upstream)
    if spoiler == "reset":
        frames.send(RST_STREAM, 0, 1, number(8))
    else:
        frames.headers(1, [("a", "b")] * 1001)
        assert frames.outcome(1) == 400
    frames.ping()
    assert used(gateway) == 400
    server.reply(200, {"Content-Type": "application/json"}, b'{"usage":{"total":900}}')
    wait_until(lambda: used(gateway) == 900)


def test_an_unreachable_upstream_gives_the_reservation_back(start, unused_port):
    gateway = start(upstream=f"http://127.0.0.1:{unused_port}", **limited(BUDGET))
    assert set(gateway.statuses(4)) <= {502, 503}
    assert used(gateway) == 0


def test_only_failed_logins_count_and_then_the_guesser_is_banned(start, upstream):
    def check_password(stream):
        good = json.loads(stream.read_message().body)["password"] == "right"
        stream.reply(200 if good else 401)

    def log_in(email, password):
        body = json.dumps({"email": email, "password": password}).encode()
        return gateway.request("POST", "/", {"Content-Type": "application/json"}, body)

    upstream.handler = check_password
    limit = {"rate": "3/min", "algorithm": "sliding-window", "per": ["ip", "body:email"]}
    gateway = start(**limited(limit | {"count_statuses": [401], "ban": "15min"}))
    assert [log_in("ann@a.test", "right").status for _ in range(20)] == [200] * 20
    assert [log_in("Ann@a.test ", "wrong").status for _ in range(3)] == [401] * 3
    banned = log_in("ann@a.test", "right")
    assert (banned.status, banned.headers["Retry-After"]) == (429, "900")
    assert log_in("bo@a.test", "right").status == 200


def test_a_body_that_is_searched_for_a_key_arrives_whole_or_is_refused(start, upstream):
    gateway = start(**limited({"rate": "1/day", "algorithm": "token-bucket", "per": "body:id"}))

    def post(padding):
        body = b'{"padding":"' + b"x" * padding + b'","id":7}'
        stream = gateway.connect().start("POST", length=None)
        stream.send(body)
        stream.end()
        return stream.read_message().status, body

    status, body = post(500_000)
    assert (status, upstream.requests[0].body) == (200, body)
    assert post(0)[0] == 429
    assert post(1 << 20)[0] == 413


def test_a_dry_run_is_logged_and_refuses_nothing(start):
    sliding = {"algorithm": "sliding-window"}
    trial = {"name": "trial", "rate": "3/min", "dry_run": True}
    gateway = start(**limited([sliding | {"rate": "10/min"}, sliding | trial]))
    assert gateway.statuses(11) == [200] * 10 + [429]
    assert "trial" not in gateway.get().headers["RateLimit"]
    gateway.wait_for_log(r'limit "trial" would have refused \d')


def test_preflights_are_free_and_a_page_can_read_the_refusal(start):
    gateway = start(**limited({"rate": "2/min", "algorithm": "sliding-window"}))
    origin = {"Origin": "https://app.test"}
    replies = []
    for _ in range(3):
        asking = origin | {"Access-Control-Request-Method": "GET"}
        assert gateway.request("OPTIONS", "/", asking).status == 200
        replies.append(gateway.get("/", origin))
    assert [reply.status for reply in replies] == [200, 200, 429]
    assert replies[2].headers["Access-Control-Allow-Origin"] == "*"
    assert "Retry-After" in replies[2].headers["Access-Control-Expose-Headers"]


@pytest.mark.skipif(SANITIZED, reason="a sanitizer's own memory hides the gateway's")
def test_memory_does_not_grow_with_the_limit_and_an_exhausted_key_stays_refused(start):
    sliding = {"rate": "1M/min", "algorithm": "sliding-window", "per": "header:K"}
    daily = {"rate": "5/day", "align": "first-request", "per": "header:K"}
    gateway = start(routes=[{"path": "/", "limit": sliding}, {"path": "/daily", "limit": daily}])
    assert gateway.statuses(6, "/daily", {"K": "spent"})[-1] == 429
    client, before = gateway.connect(), gateway.memory()
    assert {client.get("/", {"K": f"key-{number}"}).status for number in range(10_000)} == {200}
    assert gateway.memory() - before < 6_000_000
    assert client.get("/daily", {"K": "spent"}).status == 429
