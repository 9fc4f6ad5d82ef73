"""A Redis that hangs, dies, refuses or changes places."""

import contextlib
import struct
import time

import pytest
from harness import H2C, in_background, let_time_pass, penstock, wait_until
from harness.admin import Admin
from harness.certificates import authority, site
from harness.redis import Cluster, admitted, steady_load
from harness.sockets import unread_bytes, wait_until_read

ROUTES = """
    routes:
      - {path: /, limit: {rate: 10/h, align: first-request}}
      - {path: /load, limit: {rate: 1000000/h, align: first-request}}
      - {path: /own, limit: {rate: 1/month, per_node: true}}
"""
DOWN, BACK = "the store is down", "the store is back"


def counts(redis):
    return sorted(struct.unpack_from("<5d", redis("GET", key))[4] for key in redis.counters())


def test_a_hung_redis_delays_one_request_and_hears_of_the_rest_once(fleet, redis):
    [gateway] = fleet(ROUTES, size=1, timeout="1s")
    client = gateway.connect()
    assert gateway.statuses(3) == [200] * 3
    with redis.frozen():
        assert client.get("/load").status == 200
        gateway.wait_for_log(f"{DOWN}: {redis.address}: no answer within 1s")
        began = time.monotonic()
        assert [client.get().status for _ in range(20)] == [200] * 7 + [429] * 13
        assert time.monotonic() - began < 10, "each request waited for the timeout"
    gateway.wait_for_log(BACK)
    wait_until(lambda: counts(redis) == [1, 10])
    assert gateway.log.count(DOWN) == gateway.log.count(BACK) == 1


@pytest.mark.parametrize("fault", ["hang", "crash"])
def test_an_outage_under_load_fails_no_request(fleet, redis, fault):
    gateways = fleet(ROUTES, timeout="500ms")
    with steady_load(gateways, "/load") as statuses:

        def sit_it_out():
            for gateway in gateways:
                gateway.wait_for_log(DOWN)
            served = len(statuses)
            wait_until(lambda: len(statuses) > served + 100)

        if fault == "hang":
            with redis.frozen():
                sit_it_out()
        else:
            redis.kill()
            sit_it_out()
            redis.start()
        for gateway in gateways:
            gateway.wait_for_log(BACK)
    assert set(statuses) == {200}
    # Nothing counts twice, and only a crash loses counts.
    least = len(statuses) if fault == "hang" else 100
    wait_until(lambda: least <= sum(counts(redis)) <= len(statuses))
    assert admitted(gateways, 30) == 10


@pytest.mark.parametrize("layout, size", [("single", 1000), ("cluster", 250)])
def test_a_burst_waits_its_turn_and_is_no_outage(fleet, new_redis, cleanup, layout, size):
    store = {}
    if layout == "cluster":
        store = {"url": None, "cluster": [Cluster(new_redis, cleanup).nodes[0].address]}
    wide = "rate: 9/h, per: 'header:Key', algorithm: sliding-window, cells: 100"
    limits = ", ".join(f"{{name: wide{n}, {wide}}}" for n in range(8))
    routes = f"routes: [{{path: /, limits: [8/month, {limits}]}}]"
    [other] = fleet(routes, size=1, **store)
    assert other.get("/", {"Key": "first"}).status == 200
    [gateway] = fleet(routes, size=1, timeout="500ms", **store)
    gateway.protocol = H2C
    clients = [gateway.connect() for _ in range(10)]
    with gateway.frozen():
        streams = [clients[n % 10].start(headers={"Key": f"{n}"}) for n in range(size)]
    statuses = [stream.read_message().status for stream in streams]
    assert (statuses.count(200), statuses.count(429)) == (7, size - 7)
    assert DOWN not in gateway.log


@pytest.mark.parametrize("kind", ["align: first-request", "algorithm: sliding-window"])
@pytest.mark.parametrize("cost, status, total", [(2000, 429, 2000), (0, 200, 100)])
def test_a_cost_settled_in_an_outage_counts_at_once_and_later(
    fleet, redis, upstream, kind, cost, status, total
):
    limit = f"rate: 100/day, {kind}, cost: {{reserve: 100, from: 'header:Cost'}}"
    # A second worker might send the cost just before it finds the store down, and never learn
    # whether it counted.
    [gateway] = fleet(f"routes: [{{path: /, limit: {{{limit}}}}}]", size=1, workers=1)
    client = gateway.connect()
    upstream.manual()
    call = in_background(client.get)
    held = upstream.next()
    upstream.handler = lambda stream: stream.reply(200, {"Cost": "100"})
    redis("CONFIG", "SET", "maxmemory", 1)
    gateway.wait_for_log(DOWN)
    held.reply(200, {"Cost": f"{cost}"})
    assert call.result().status == 200
    assert client.get().status == status
    redis("CONFIG", "SET", "maxmemory", 0)
    gateway.wait_for_log(BACK)
    assert client.get().status == 429
    wait_until(lambda: counts(redis) == [total])


@pytest.mark.parametrize(
    "on_failure, counted, status, left",
    [("deny", 200, 503, 5), ("local", 401, 200, 5), ("local", 200, 200, 2)],
)
def test_a_call_that_runs_after_its_timeout_is_given_back(
    fleet, redis, upstream, on_failure, counted, status, left
):
    routes = f"routes: [{{path: /, limit: {{rate: 5/month, count_statuses: [{counted}]}}}}]"
    [gateway] = fleet(routes, size=1, timeout="500ms", on_failure=on_failure)
    gateway.protocol = H2C
    client = gateway.connect()
    with redis.frozen():
        streams = [client.start() for _ in range(3)]
        assert [stream.read_message().status for stream in streams] == [status] * 3
    gateway.wait_for_log(BACK)
    wait_until(lambda: sum(counts(redis)) == 5 - left)
    upstream.handler = lambda stream: stream.reply(counted)
    assert [client.get().status for _ in range(6)].count(counted) == left


@pytest.mark.parametrize("algorithm", ["token-bucket", "sliding-window"])
def test_catching_up_fills_a_counter_and_no_more(fleet, redis, algorithm):
    redis.kill()
    gateways = fleet(f"routes: [{{path: /, limit: {{rate: 10/day, algorithm: {algorithm}}}}}]")
    assert admitted(gateways, 48) == 20
    redis.start()
    for gateway in gateways:
        gateway.wait_for_log(BACK)
    assert admitted(gateways, 12) == 0
    assert counts(redis) == [10]


def test_a_stop_in_an_outage_says_what_is_lost(fleet, redis):
    redis.kill()
    [gateway] = fleet(ROUTES, size=1)
    assert admitted([gateway], 7) == 7
    gateway.stop()
    assert "will not hear of 7 counted requests" in gateway.log


def test_gateways_that_start_without_redis_add_up_their_counts_later(fleet, redis):
    redis.kill()
    gateways = fleet(ROUTES)
    assert [gateway.statuses(3) for gateway in gateways] == [[200] * 3] * 2
    redis.start()
    wait_until(lambda: counts(redis) == [6])
    for gateway in gateways:
        gateway.wait_for_log(BACK)
    assert admitted(gateways, 12) == 4


@pytest.mark.parametrize("on_failure, status", [("allow", 200), ("deny", 503)])
def test_on_failure_leaves_a_nodes_own_limits_alone(fleet, redis, on_failure, status):
    [gateway] = fleet(ROUTES, size=1, on_failure=on_failure)
    redis.kill()
    gateway.wait_for_log(DOWN)
    assert gateway.statuses(12) == [status] * 12
    assert gateway.statuses(2, "/own") == [200, 429]
    redis.start()
    gateway.wait_for_log(BACK)
    assert admitted([gateway], 12) == 10


def test_a_full_redis_is_an_outage(fleet, redis):
    [gateway] = fleet(ROUTES, size=1)
    redis("CONFIG", "SET", "maxmemory", 1)
    assert gateway.statuses(4) == [200] * 4
    gateway.wait_for_log(f"{DOWN}.*OOM")
    redis("CONFIG", "SET", "maxmemory", 0)
    wait_until(lambda: counts(redis) == [4])


def test_a_gateway_that_is_late_itself_does_not_blame_redis(fleet, redis):
    [gateway] = fleet(ROUTES, size=1, timeout="1s")
    client = gateway.connect()
    with contextlib.ExitStack() as lateness:
        with redis.frozen():
            call = client.start()
            wait_until_read(client.connection)
            wait_until(lambda: unread_bytes(redis.port), "the gateway to ask Redis")
            lateness.enter_context(gateway.frozen())
        let_time_pass(1.2, "the store's timeout runs out while the gateway stands still")
    assert call.read_message().status == 200
    assert gateway.get().status == 200 and DOWN not in gateway.log


def test_flushed_scripts_and_data_split_no_counter(fleet, redis):
    [old] = fleet(ROUTES, size=1)
    assert old.statuses(3) == [200] * 3
    redis("SCRIPT", "FLUSH")
    assert admitted([old], 12) == 7
    secret = redis("GET", "penstock:1:secret")
    redis("FLUSHALL")
    wait_until(lambda: redis("GET", "penstock:1:secret") == secret)
    assert DOWN not in old.log
    redis("SET", "penstock:1:secret", "what a node that started meanwhile would offer")
    old.wait_for_log("has a new secret")


def test_a_change_of_store_waits_for_a_restart(fleet, redis):
    [gateway] = fleet(ROUTES, size=1)
    gateway.reload(ROUTES, store=None)
    assert "the change to store needs a restart" in gateway.log
    assert gateway.statuses(2) == [200] * 2
    assert counts(redis) == [2]


# Logging in


def test_password_user_and_database(fleet, new_redis):
    server = new_redis(password="p@ss/w:rd#")
    commands = "evalsha script|load select info time get set mget zadd zrem zscore pexpire"
    allowed = [f"+{name}" for name in [*commands.split(), "zrangebyscore", "zremrangebyscore"]]
    server("ACL", "SETUSER", "gate", "on", ">se cret", "~penstock:*", *allowed)
    gateways = [
        *fleet(ROUTES, 1, url=f"redis://:p@ss/w:rd#@{server.address}/3"),
        *fleet(ROUTES, 1, url=f"redis://gate:se%20cret@localhost:{server.port}/3"),
        *fleet(ROUTES, 1, url=f"{server.url}/3", username="gate", password="se cret"),
    ]
    assert admitted(gateways, 30) == 10
    assert b"db3:" in server("INFO", "keyspace") and not server.counters()


@pytest.mark.parametrize(
    "login, complaint", [(":hunter2@", "wrong password"), ("", "it needs a password")]
)
def test_a_wrong_password_stops_the_start(new_gateway, new_redis, login, complaint):
    gateway = new_gateway()
    gateway.save(store=f"redis://{login}{new_redis(password='right').address}")
    result = penstock("run", "-c", gateway.file)
    assert result.returncode == 1 and complaint in result.stderr
    assert "hunter2" not in result.stderr and len(result.stderr.splitlines()) == 1


def test_a_password_that_changes_later_is_logged(fleet, redis):
    [gateway] = fleet(ROUTES, size=1)
    redis("CONFIG", "SET", "requirepass", "new")
    redis("CLIENT", "KILL", "TYPE", "normal")
    gateway.wait_for_log(f"{DOWN}.*needs a password")


def test_a_server_that_fails_only_decisions_does_not_flood_the_log(fleet, redis):
    redis("ACL", "SETUSER", "default", "-mget")
    [gateway] = fleet(ROUTES, size=1)
    client, began = gateway.connect(), time.monotonic()
    assert {client.get("/load").status for _ in range(500)} == {200}
    assert 1 <= gateway.log.count(DOWN) <= 3 + time.monotonic() - began


def test_tls_is_verified(fleet, new_redis):
    server = new_redis(tls=True)
    tls = {"ca": authority().cert} | site().files
    assert admitted(fleet(ROUTES, url=server.url, tls=tls), 30) == 10
    [doubter] = fleet(ROUTES, size=1, url=server.url, tls=tls | {"server_name": "other.test"})
    doubter.wait_for_log(f"{DOWN}.*certificate")


@pytest.mark.parametrize(
    "store, complaint",
    [
        ("http://:hunter2@host", "must begin with redis://"),
        ("redis://:hunter2@host:port", "expected an address"),
        ("redis://:hunter2@host/db", "database number"),
        ({"timeout": "1s"}, '"url"'),
        ({"url": "redis://host", "prefix": "{a}"}, "no braces"),
        ({"url": "redis://host", "tls": {"server_name": "a"}}, "not rediss://"),
        ({"url": "redis://host/1", "cluster": ["host"]}, "only database 0"),
        ({"cluster": []}, "at least one node"),
        ({"sentinel": {"nodes": ["host"]}}, '"master"'),
    ],
)
def test_a_bad_store_is_a_config_error(new_gateway, store, complaint):
    gateway = new_gateway()
    gateway.save(store=store)
    result = penstock("check", "-c", gateway.file)
    assert result.returncode == 2 and complaint in result.stderr
    assert "hunter2" not in result.stderr


# Sentinel and Cluster


def test_an_old_primary_is_left_for_the_new_one(fleet, redis, new_redis, unused_port):
    replica = new_redis()
    replica.follow(redis)
    watch = f"sentinel monitor main 127.0.0.1 {redis.port} 1\n"
    sentinel = new_redis("--sentinel", config=watch)
    nodes = [f"127.0.0.1:{unused_port}", sentinel.address]
    gateways = fleet(ROUTES, url=None, sentinel={"master": "main", "nodes": nodes})
    assert admitted(gateways, 6) == 6
    wait_until(lambda: counts(replica) == [6])
    wait_until(lambda: b"ok" in sum(sentinel("SENTINEL", "REPLICAS", "main"), []))

    with steady_load(gateways, "/load") as statuses:
        sentinel("SENTINEL", "FAILOVER", "main")
        asking = "SENTINEL", "get-master-addr-by-name", "main"
        wait_until(lambda: int(sentinel(*asking)[1]) == replica.port)
        # Sentinel has cut off the replica's clients, and has yet to demote the old primary.
        replica.client.connection_pool.disconnect()
        wait_until(lambda: replica("CLIENT", "LIST").count(b"cmd=evalsha") == 4)
        redis.follow(replica)
        for gateway in gateways:
            wait_until(lambda: gateway.log.count(DOWN) == gateway.log.count(BACK))
    assert set(statuses) == {200}
    replica("SCRIPT", "FLUSH")
    assert admitted(gateways, 12) == 4


def test_a_failover_from_a_dead_primary_keeps_the_counts(fleet, redis, new_redis):
    replica = new_redis()
    replica.follow(redis)
    watch = f"sentinel monitor main 127.0.0.1 {redis.port} 1\n"
    sentinel = new_redis("--sentinel", config=watch)
    gateways = fleet(ROUTES, url=None, sentinel={"master": "main", "nodes": [sentinel.address]})
    assert admitted(gateways, 4) == 4
    wait_until(lambda: counts(replica) == [4])
    wait_until(lambda: b"ok" in sum(sentinel("SENTINEL", "REPLICAS", "main"), []))

    with steady_load(gateways, "/load") as statuses:
        redis.kill()
        for gateway in gateways:
            gateway.wait_for_log(DOWN)
        assert admitted(gateways, 2, connections=2) == 2
        sentinel("SENTINEL", "SET", "main", "down-after-milliseconds", 500)
        for gateway in gateways:
            gateway.wait_for_log(BACK)
    assert set(statuses) == {200}
    replica.client.connection_pool.disconnect()
    wait_until(lambda: counts(replica)[0] == 6)
    # A call that the primary ran and never answered counts twice, and each sender had one at most.
    assert counts(replica)[1] <= len(statuses) + 2 * len(gateways)
    assert admitted(gateways, 12) == 4
    assert not any("new secret" in gateway.log for gateway in gateways)


def test_a_stale_sentinel_is_passed_over(fleet, redis, new_redis):
    old = new_redis()
    watches = [f"sentinel monitor main 127.0.0.1 {each.port} 2\n" for each in (old, redis)]
    nodes = [new_redis("--sentinel", config=watch).address for watch in watches]
    [gateway] = fleet(ROUTES, size=1, url=None, sentinel={"master": "main", "nodes": nodes})
    old.kill()
    gateway.wait_for_log(BACK)
    assert gateway.statuses(2) == [200] * 2
    wait_until(lambda: counts(redis) == [2])


def test_a_primary_that_turns_replica_and_back_is_used_again(fleet, redis, new_redis):
    other = new_redis()
    other.follow(redis)
    [gateway] = fleet(ROUTES, size=1)
    assert gateway.statuses(3) == [200] * 3
    wait_until(lambda: counts(other) == [3])
    other("REPLICAOF", "NO", "ONE")
    redis.follow(other)
    assert gateway.statuses(2) == [200] * 2
    gateway.wait_for_log(DOWN)
    redis("REPLICAOF", "NO", "ONE")
    wait_until(lambda: counts(redis) == [5])


def test_a_cluster_stays_exact_while_slots_move_and_a_shard_dies(fleet, new_redis, cleanup):
    cluster = Cluster(new_redis, cleanup)
    routes = """
        admin: 127.0.0.1:0
        limits:
          everyone: 30/month
          each: {rate: 2/month, per: "header:Key"}
        routes:
          - {path: /each, limit: each}
          - {path: /both, limits: [everyone, each]}
          - path: /load
            limits:
              - {name: a, rate: 1000000/month, per: ip}
              - {name: b, rate: 2000000/month, per: ip}
    """
    gateways = fleet(routes, url=None, cluster=[cluster.nodes[0].address])
    with steady_load(gateways, "/load") as statuses:

        def serve_some():
            served = len(statuses)
            wait_until(lambda: len(statuses) > served + 30)

        cluster.move(sum((node.counters() for node in cluster.nodes), [])[0], serve_some)
    assert sum(map(counts, cluster.nodes), []) == [len(statuses)] * 2

    # A caller that is over its own limit is given back what it took of the one for everyone.
    one, other = gateways
    assert sum(one.statuses(3, "/both", {"Key": f"{n}"}).count(200) for n in range(12)) == 24
    assert sum(admitted(gateways, 3, "/each", {"Key": f"{n}"}, 3) for n in range(40)) == 56
    assert sum(other.get("/both", {"Key": f"new {n}"}).status == 200 for n in range(9)) == 6
    assert all(node.counters() for node in cluster.nodes)
    assert [Admin(one).usage("each", f"{n}")["used"] for n in range(12)] == [2] * 12
    assert [Admin(one).reset("each", f"{n}")["used"] for n in range(12)] == [0] * 12
    for n in range(12):
        wait_until(lambda: other.get("/each", {"Key": f"{n}"}).status == 200)
    assert not any(DOWN in gateway.log for gateway in gateways)

    cluster.nodes[0].kill()
    assert sum(one.statuses(3, "/each", {"Key": f"late {n}"}).count(200) for n in range(9)) == 18
    one.wait_for_log(DOWN)


def test_a_gateway_that_starts_without_the_secrets_shard_uses_the_others(fleet, new_redis, cleanup):
    nodes = Cluster(new_redis, cleanup).nodes
    routes = "routes: [{path: /, limit: {rate: 1/month, per: 'header:Key'}}]"
    store = {"url": None, "cluster": [node.address for node in nodes], "on_failure": "deny"}
    [old] = fleet(routes, size=1, **store)
    assert {old.get("/", {"Key": f"{n}"}).status for n in range(40)} == {200}
    [home] = [node for node in nodes if node("KEYS", "*:secret")]
    secret, lost = home("GET", "penstock:1:secret"), len(home.counters())
    for node in nodes:
        wait_until(lambda: secret in [node("GET", key) for key in node("KEYS", "*:secret:*")])
    old.stop()
    home.kill()

    [new] = fleet(routes, size=1, workers=1, **store)

    def answers():
        return sorted(new.get("/", {"Key": f"{n}"}).status for n in range(40))

    wait_until(lambda: answers() == [429] * (40 - lost) + [503] * lost)
    # It comes back empty, and is given the secret that the other shards' counters go by.
    home.start()
    new.wait_for_log(BACK)
    assert answers() == [200] * lost + [429] * (40 - lost)
