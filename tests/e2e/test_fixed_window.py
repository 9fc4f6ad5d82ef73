"""The fixed-window counter, and what a caller sees of it."""

import email.utils
import re
import threading
import time

from harness import PATIENCE, in_background, in_parallel, let_time_pass, wait_until


def hourly(count, **more):
    """A window that cannot end during a test."""
    return {"rate": f"{count}/h", "align": "first-request"} | more


def test_the_request_past_the_limit_is_refused(start, upstream):
    gateway = start(routes=[{"path": "/api", "limit": hourly(5)}, {"path": "/"}])
    assert gateway.statuses(7, "/api") == [200] * 5 + [429] * 2
    assert gateway.get("/api", source="127.0.0.2").status == 429
    assert len(upstream.requests) == 5
    assert gateway.statuses(7, "/other") == [200] * 7
    assert "RateLimit" not in gateway.get("/other").headers


def test_what_a_caller_sees(start):
    gateway = start(routes=[{"path": "/api", "limit": hourly(1)}])
    admitted, refused = gateway.get("/api"), gateway.get("/api")
    for headers in admitted.headers, refused.headers:
        assert headers["RateLimit-Policy"] == '"/api";q=1;w=3600'
        assert 3500 < int(re.fullmatch(r'"/api";r=0;t=(\d+)', headers["RateLimit"])[1]) <= 3600
        assert (headers["X-RateLimit-Limit"], headers["X-RateLimit-Remaining"]) == ("1", "0")
        assert 3500 < int(headers["X-RateLimit-Reset"]) - time.time() < 3602
    assert "Retry-After" not in admitted.headers

    wait = int(refused.headers["Retry-After"])
    assert refused.headers["RateLimit"].endswith(f";t={wait}")
    assert refused.headers["Content-Type"] == "application/problem+json"
    assert (
        abs(email.utils.parsedate_to_datetime(refused.headers["Date"]).timestamp() - time.time())
        < 60
    )
    assert refused.json() == {
        "type": "https://iana.org/assignments/http-problem-types#quota-exceeded",
        "title": "Too Many Requests",
        "status": 429,
        "violated-policies": ["/api"],
        "retry_after": wait,
    }


def test_the_upstream_s_own_ratelimit_items_are_kept(start, upstream):
    gateway = start(routes=[{"path": "/api", "limit": hourly(5)}])
    upstream.handler = lambda stream: stream.reply(headers={"RateLimit": '"inner";r=1;t=2'})
    items = gateway.get("/api").headers["RateLimit"].split(", ")
    assert sorted(item.split(";t=")[0] for item in items) == ['"/api";r=4', '"inner";r=1']


def test_clock_windows_end_on_multiples_of_the_period(start):
    gateway = start(routes=[{"path": "/", "limit": "100/15min"}])
    assert int(gateway.get().headers["X-RateLimit-Reset"]) % 900 == 0


def test_a_caller_who_waits_as_told_is_admitted(start):
    client = start(routes=[{"path": "/", "limit": "2/s"}]).connect()
    refusal = next(reply for reply in (client.get() for _ in range(99)) if reply.status == 429)
    let_time_pass(int(refusal.headers["Retry-After"]), "the caller waits just as long as told")
    assert client.get().status == 200


def test_each_key_has_its_own_counter(start):
    gateway = start(routes=[{"path": "/", "limit": hourly(2, per="header:X-API-Key")}])
    assert gateway.statuses(3, "/", {"X-API-Key": "one"}) == [200, 200, 429]
    assert gateway.statuses(3, "/", {"x-api-key": "two"}) == [200, 200, 429]


def test_routes_share_a_counter_only_by_name(start):
    own = [{"path": path, "limit": hourly(3)} for path in ("/a", "/b")]
    shared = [{"path": path, "limit": "shared"} for path in ("/c", "/d")]
    gateway = start(routes=own + shared, limits={"shared": hourly(3)})
    passed = [gateway.statuses(3, path).count(200) for path in ("/a", "/b", "/c", "/d")]
    assert passed == [3, 3, 3, 0]


def test_parallel_requests_never_overshoot(start, upstream):
    held, finished, release = [], [], threading.Event()

    def hold(stream):
        held.append(stream)
        release.wait(PATIENCE)
        upstream.record(stream)

    def call(index):
        try:
            return [clients[index].get().status for _ in range(5)]
        finally:
            finished.append(index)

    gateway = start(workers=4, routes=[{"path": "/", "limit": hourly(50)}])
    upstream.handler = hold
    clients = [gateway.connect() for _ in range(100)]
    calls = in_background(in_parallel, 100, call)
    wait_until(lambda: len(held) + len(finished) >= 100, "each caller to be held or turned away")
    release.set()
    statuses = sum(calls.result(), [])
    assert (statuses.count(200), statuses.count(429), len(upstream.requests)) == (50, 450, 50)
