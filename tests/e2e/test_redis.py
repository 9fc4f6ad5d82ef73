"""Limits that several gateways share through one Redis."""

import json
import re
import struct
import time

import pytest
from harness import H2C, in_background, let_time_pass, wait_until
from harness.redis import admitted

HOURLY = "align: first-request, per: 'header:Key', rate"
ALICE = {"Key": "alice-secret"}


def route(limit):
    return f"routes: [{{path: /, limit: {{{limit}}}}}]"


def remaining(reply):
    return int(reply.headers["X-RateLimit-Remaining"])


def script_calls(redis):
    return int(re.search(rb"cmdstat_evalsha:calls=(\d+)", redis("INFO", "commandstats"))[1])


def test_three_gateways_admit_exactly_the_limit(fleet, upstream, redis):
    gateways = fleet(
        """
        routes:
          - {path: /fixed, limit: 50/month}
          - {path: /first, limit: {rate: 50/h, align: first-request}}
          - {path: /sliding, limit: {rate: 50/h, algorithm: sliding-window}}
          - {path: /bucket, limit: {rate: 50/day, algorithm: token-bucket}}
          - {path: /costly, limit: {rate: 152/month, cost: 3, per: ip}}
        """,
        size=3,
    )
    for path in "/fixed", "/first", "/sliding", "/bucket", "/costly":
        assert admitted(gateways, 150, path, connections=30) == 50, path
    assert len(upstream.requests) == 250
    assert [redis("PTTL", key) > 0 for key in redis.counters()] == [True] * 5


def test_each_request_of_a_fold_sees_its_own_count(fleet, redis):
    [gateway] = fleet(route(f"{HOURLY}: 40/h"), size=1)
    gateway.protocol = H2C
    client = gateway.connect()
    with redis.frozen():
        streams = [client.start(headers=ALICE) for _ in range(50)]
    replies = [stream.read_message() for stream in streams]
    assert [reply.status for reply in replies] == [200] * 40 + [429] * 10
    assert [remaining(reply) for reply in replies] == [*range(39, -1, -1)] + [0] * 10
    assert 3500 < int(replies[-1].headers["Retry-After"]) <= 3600


def test_only_named_limits_are_shared_between_routes(fleet):
    gateways = fleet(
        """
        limits: {both: 3/month}
        routes:
          - {path: /a, limit: 3/month}
          - {path: /b, limit: 3/month}
          - {path: /c, limit: both}
          - {path: /d, limit: both}
        """
    )
    assert [admitted(gateways, 3, path) for path in ("/a", "/b", "/c", "/d")] == [3, 3, 3, 0]


def test_a_refused_request_costs_nothing_anywhere(fleet):
    one, other = fleet(
        """
        limits:
          wide: 10/month
          narrow: 2/month
          own: {rate: 4/month, per_node: true}
        routes:
          - {path: /all, limits: [wide, narrow, own]}
          - {path: /own, limits: [wide, own]}
          - {path: /wide, limit: wide}
        """
    )
    assert one.statuses(4, "/all") == [200, 200, 429, 429]
    assert one.statuses(3, "/own") == [200, 200, 429]
    assert other.statuses(5, "/own") == [200] * 4 + [429]
    assert other.statuses(3, "/wide") == [200, 200, 429]


def test_a_dry_run_refuses_nothing(fleet):
    gateways = fleet(
        "routes: [{path: /, limits: [10/month, {name: trial, rate: 3/month, dry_run: true}]}]", 1
    )
    assert admitted(gateways, 11) == 10
    wait_until(lambda: "would have refused" in gateways[0].log)


def test_reservations_are_settled_for_every_node(fleet, upstream):
    one, other = fleet(route(f"{HOURLY}: 1000/h, cost: {{reserve: 400, from: 'header:Cost'}}"))
    upstream.manual()
    calls = [in_background(gateway.get, "/", ALICE) for gateway in (one, other)]
    held = [upstream.next(), upstream.next()]
    assert one.get("/", ALICE).status == other.get("/", ALICE).status == 429
    for stream in held:
        stream.reply(200, {"Cost": "300"})
    assert [call.result().status for call in calls] == [200, 200]
    upstream.handler = lambda stream: stream.reply(200, {"Cost": "450"})
    assert remaining(wait_until(lambda: (r := one.get("/", ALICE)).status == 200 and r)) == 0
    assert other.get("/", ALICE).status == 429


def test_a_ban_is_earned_by_failures_and_holds_on_every_node(fleet, upstream):
    one, other = fleet(route(f"{HOURLY}: 3/min, count_statuses: [401], ban: 1h"))
    assert one.statuses(10, "/", ALICE) + other.statuses(10, "/", ALICE) == [200] * 20
    upstream.handler = lambda stream: stream.reply(401)
    assert one.statuses(2, "/", ALICE) + other.statuses(1, "/", ALICE) == [401] * 3
    wait_until(lambda: int(one.get("/", ALICE).headers["Retry-After"]) > 3500)
    assert int(other.get("/", ALICE).headers["Retry-After"]) > 3500
    assert other.get("/", {"Key": "bob"}).status == 401


def test_usage_is_read_from_the_store(fleet):
    one, other = fleet(route(f"{HOURLY}: 5/h") + "\nusage_path: /usage")
    one.statuses(3, "/", ALICE)
    for _ in range(3):
        [limit] = json.loads(other.get("/usage", ALICE).body)["limits"]
        assert (limit["used"], limit["remaining"]) == (3, 2)


def test_a_request_waits_for_room_that_another_node_frees(fleet, upstream):
    one, other = fleet(route("concurrency: 1, max_wait: 20s"))
    upstream.manual()
    calls = [in_background(one.get)]
    running = upstream.next()
    calls += [in_background(other.get) for _ in range(3)]
    for _ in range(3):
        running.reply(200)
        running = upstream.next()
    running.reply(200)
    assert [call.result().status for call in calls] == [200] * 4


def test_waiters_are_paced_across_nodes(fleet):
    gateways = fleet(route("rate: 20/s, burst: 1, algorithm: token-bucket, max_wait: 20s"))
    began = time.monotonic()
    assert admitted(gateways, 12) == 12
    assert time.monotonic() - began >= 11 / 20


def test_slots_are_kept_by_a_living_node_and_lost_by_a_dead_one(fleet, upstream, redis):
    dying, living, other = fleet(route("concurrency: 2"), size=3)
    upstream.manual()
    living.connect().start()
    held = upstream.next()
    dying.connect().start()
    upstream.next()
    upstream.handler = upstream.record
    assert other.get().status == 429
    dying.kill()
    client = other.connect()
    wait_until(lambda: client.get().status == 200, "the lease to run out")
    [key] = redis.counters()
    wait_until(lambda: redis("ZSCORE", key, "sum") == b"-1")
    held.reply(200)
    wait_until(lambda: not redis.counters(), "the slot to be freed")


def test_a_client_that_leaves_before_the_answer_is_not_charged(fleet, redis):
    [gateway] = fleet(route(f"{HOURLY}: 5/h") + "\n", size=1)
    descriptors = gateway.descriptors()
    with redis.frozen():
        gateway.connect().start(headers=ALICE)
        wait_until(lambda: gateway.descriptors() > descriptors)
        gateway.disconnect()
        wait_until(lambda: gateway.descriptors() == descriptors)
    wait_until(lambda: not any(struct.unpack("<5d", redis("GET", k))[4] for k in redis.counters()))
    assert gateway.statuses(6, "/", ALICE) == [200] * 5 + [429]


def test_an_exhausted_key_is_refused_without_asking_until_it_is_reset(fleet, redis):
    [gateway] = fleet(route(f"{HOURLY}: 2/h"), size=1)
    client = gateway.connect()
    calls = script_calls(redis)
    assert [client.get("/", ALICE).status for _ in range(500)].count(200) == 2
    assert script_calls(redis) - calls < 250
    redis("DEL", *redis.counters())
    let_time_pass(1, "a reset has to be seen within a second, with no request to prompt it")
    assert [client.get("/", ALICE).status for _ in range(3)] == [200, 200, 429]
    gateway.reload(route(f"{HOURLY}: 3/h"))
    assert [client.get("/", ALICE).status for _ in range(2)] == [200, 429]


def test_a_key_with_no_room_to_reserve_is_mostly_refused_without_asking(fleet, redis):
    [gateway] = fleet(route(f"{HOURLY}: 10/h, cost: {{reserve: 10, from: 'header:Cost'}}"), size=1)
    client = gateway.connect()
    calls = script_calls(redis)
    assert [client.get("/", ALICE).status for _ in range(200)] == [200] + [429] * 199
    assert script_calls(redis) - calls < 200
    redis("DEL", *redis.counters())
    wait_until(lambda: client.get("/", ALICE).status == 200)


def test_counters_that_keep_expiring_refuse_nothing_and_are_never_left_behind(fleet, redis):
    gateways = fleet(route("rate: 30/10ms"))
    for _ in range(30):
        assert admitted(gateways, 4, connections=2) == 4
        assert -1 not in [redis("PTTL", key) for key in redis.counters()]
    wait_until(lambda: not redis.counters())


# Later releases must find what earlier ones stored. If one of these fails, mend the code.
SECRET = b"0123456789abcdef0123456789abcdef"
CALLER = "{7ed47def7632e780505debaa74b85a57}"


def format_1_gateway(fleet, redis, limit):
    redis("SET", "app:1:secret", SECRET)
    return fleet(route(limit), size=1, prefix="app")[0]


@pytest.mark.parametrize(
    "limit, name, further_cells",
    [
        (f"{HOURLY}: 5/h", f"0fd3dc14793e1821:{CALLER}", 0),
        ("rate: 5/month", "1aae596cf94a2602:{649b81edfb04db6f2fd1591167d5b509}", 0),
        (
            "rate: 5/day, per: ip, algorithm: sliding-window, cells: 2",
            "afede284c2e4a74c:{04c3ab874302c6bdaa170d74953eccfc}",
            2,
        ),
        (
            "rate: 5/day, per: 'header:Key', algorithm: token-bucket",
            f"c775d45cdf3b5979:{CALLER}",
            1,
        ),
    ],
)
def test_format_1_of_a_counter(fleet, redis, limit, name, further_cells):
    name, now = f"app:1:{name}".encode(), time.time() // 1 * 1e6
    numbers = struct.Struct(f"<{5 + 2 * further_cells}d")
    # The ban's end, the unsettled units and the epoch; then a time and units for each cell.
    redis("SET", name, numbers.pack(0, 0, 7, now + 60e6, 3, *[now, 0] * further_cells))
    reply = format_1_gateway(fleet, redis, limit).get("/", ALICE)
    assert redis.counters() == [name]
    assert remaining(reply) == 1
    ban, unsettled, epoch, *cells = numbers.unpack(redis("GET", name))
    assert (ban, unsettled, epoch) == (0, 0, 7) and cells[0] >= now + 60e6
    assert cells[1::2] == [1, 3, 0] if "sliding" in limit else cells[1] == 4


def test_format_1_of_a_ban_and_of_the_secret(fleet, redis):
    ends = (time.time() + 600) // 1 * 1e6
    redis("SET", f"app:1:0fd3dc14793e1821:{CALLER}", struct.pack("<5d", ends, 0, 0, 0, 0))
    reply = format_1_gateway(fleet, redis, f"{HOURLY}: 5/h, ban: 1h").get("/", ALICE)
    assert reply.status == 429 and 500 < int(reply.headers["Retry-After"]) <= 600
    wait_until(lambda: redis("GET", "app:1:secret:{0}") == SECRET)
    assert len(redis("KEYS", "*")) == 3


def test_format_1_of_leases(fleet, redis, upstream):
    name, now = f"app:1:1bc9db23c13120d6:{CALLER}".encode(), time.time() // 1 * 1e6
    redis("ZADD", name, -5, "sum", now - 1e6, "11:3", now + 60e6, "12:2")
    gateway = format_1_gateway(fleet, redis, "concurrency: 3, per: 'header:Key'")
    upstream.manual()
    gateway.connect().start(headers=ALICE)
    held = upstream.next()
    assert redis.counters() == [name]
    total, units, own, ends, other, _ = redis("ZRANGE", name, 0, -1, "WITHSCORES")
    assert (total, units, other) == (b"sum", b"-3", b"12:2")
    assert re.fullmatch(rb"\d+:1", own) and float(ends) > now
    held.reply(200)


def test_adding_a_store_says_that_saved_quotas_stay_behind(start, redis):
    gateway = start(route("rate: 3/month"))
    assert gateway.statuses(3) == [200] * 3
    gateway.stop()
    gateway.save(route("rate: 3/month"), store=redis.url)
    assert "are not carried into the store" in gateway.start().log


def test_counts_outlast_a_gateway_without_a_state_file(fleet):
    [gateway] = fleet(route("rate: 3/month"), size=1)
    assert gateway.statuses(2) == [200, 200]
    gateway.kill()
    assert gateway.start().statuses(2) == [200, 429]
    assert not (gateway.folder / ".penstock").exists()


@pytest.mark.parametrize("policy, warns", [("allkeys-lru", True), ("noeviction", False)])
def test_a_server_that_evicts_is_named_once(fleet, redis, policy, warns):
    redis("CONFIG", "SET", "maxmemory", "100mb")
    redis("CONFIG", "SET", "maxmemory-policy", policy)
    [gateway] = fleet(route("rate: 3/s"), size=1)
    assert gateway.log.count("maxmemory-policy") == warns


def test_a_request_is_not_folded_ahead_of_a_cost_already_reported(start, upstream, redis):
    upstream.manual()
    tokens = f"{{name: tokens, {HOURLY}: 100/h, cost: {{reserve: 1, from: 'header:Cost'}}}}"
    routes = f"routes: [{{path: /, exact: true, limits: [{tokens}, {{{HOURLY}: 1000/h}}]}}]"
    gateway = start(routes, store={"url": redis.url, "timeout": "20s"}, workers=1, protocol=H2C)
    client = gateway.connect()
    costly = client.start("GET", "/", ALICE)
    held = upstream.next()
    upstream.handler = upstream.record

    def after_all_before_it(connection):
        assert connection.get("/nowhere").status == 404

    with redis.frozen():
        # More than a worker has under way at once, so that what follows stays unsent.
        for number, filler in enumerate([gateway.connect() for _ in range(4)]):
            for index in range(90):
                filler.start("GET", "/", {"Key": f"{number}-{index}"})
            after_all_before_it(filler)
        earlier = client.start("GET", "/", ALICE)
        after_all_before_it(client)
        held.reply(200, {"Cost": "500"})
        costly.read_message()
        later = client.start("GET", "/", ALICE)
        after_all_before_it(client)
    assert (earlier.read_message().status, later.read_message().status) == (200, 429)
