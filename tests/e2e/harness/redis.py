"""Real Redis servers on loopback. Set REDIS_SERVER to run another program, such as valkey-server."""

import contextlib
import os

import redis

from . import peers
from .certificates import authority, site
from .waiting import PATIENCE, frozen, in_background, in_parallel, let_time_pass, wait_until


class Redis:
    def __init__(self, folder, cleanup, *options, config="", password=None, tls=False):
        folder.mkdir()
        self._cleanup = cleanup
        self.port = cleanup.enter_context(peers.reserved_port())
        self.address = f"127.0.0.1:{self.port}"
        self.url = f"{'rediss' if tls else 'redis'}://{self.address}"
        (folder / "redis.conf").write_text(config)
        self._arguments = [folder / "redis.conf", *options, "--bind", "127.0.0.1", "--dir", folder]
        self._arguments += ["--logfile", "log", "--port", 0 if tls else self.port]
        if "--sentinel" not in options:
            self._arguments += ["--save", "", "--repl-diskless-sync-delay", 0]
        if password:
            self._arguments += ["--requirepass", password]
        if tls:
            self._arguments += ["--tls-port", self.port, "--tls-ca-cert-file", authority().cert]
            self._arguments += ["--tls-cert-file", site().cert, "--tls-key-file", site().key]
        self.client = redis.Redis("127.0.0.1", self.port, 0, password, socket_timeout=PATIENCE)
        self.client.response_callbacks.clear()
        self.start()

    def __call__(self, *command):
        return self.client.execute_command(*command)

    def start(self):
        program = os.environ.get("REDIS_SERVER", "redis-server")
        server = peers.serving(self.port, program, *self._arguments)
        self.process = self._cleanup.enter_context(server)

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.client.connection_pool.disconnect()

    def frozen(self):
        return frozen(self.process)

    def counters(self):
        return self("KEYS", "*:1:" + "[0-9a-f]" * 16 + ":*")

    def follow(self, primary):
        self("REPLICAOF", "127.0.0.1", primary.port)
        wait_until(lambda: b"master_link_status:up" in self("INFO"), "the replica to catch up")


class Cluster:
    """Primaries without replicas, with the slots split evenly."""

    def __init__(self, new_redis, cleanup, size=3):
        self.nodes = []
        for index in range(size):
            bus = cleanup.enter_context(peers.reserved_port())
            node = new_redis("--cluster-enabled", "yes", "--cluster-port", bus)
            node("CONFIG", "SET", "cluster-require-full-coverage", "no")
            node("CLUSTER", "ADDSLOTS", *range(16384 * index // size, 16384 * (index + 1) // size))
            node("CLUSTER", "SET-CONFIG-EPOCH", index + 1)
            for other in self.nodes:
                other("CLUSTER", "MEET", "127.0.0.1", node.port, bus)
            self.nodes.append(node)
        # Without full coverage a node says "ok" before it has heard of the others' slots.
        formed = {b"cluster_state:ok", b"cluster_slots_ok:16384"}
        wait_until(
            lambda: all(formed <= set(node("CLUSTER", "INFO").split()) for node in self.nodes),
            "the Cluster to form",
        )

    def move(self, key, meanwhile):
        """Moves the key's slot to another node, calling `meanwhile` after each step."""
        source = next(node for node in self.nodes if key in node.counters())
        target = next(node for node in self.nodes if node is not source)
        slot = source("CLUSTER", "KEYSLOT", key)
        target("CLUSTER", "SETSLOT", slot, "IMPORTING", source("CLUSTER", "MYID"))
        source("CLUSTER", "SETSLOT", slot, "MIGRATING", target("CLUSTER", "MYID"))
        meanwhile()
        for each in source("CLUSTER", "GETKEYSINSLOT", slot, 100):
            source("MIGRATE", "127.0.0.1", target.port, each, 0, int(PATIENCE * 1000))
            meanwhile()
        for node in target, source:
            node("CLUSTER", "SETSLOT", slot, "NODE", target("CLUSTER", "MYID"))
        meanwhile()


def admitted(gateways, requests, target="/", headers=(), connections=12):
    """Sends the requests over parallel connections to all the gateways; returns how many passed."""

    def send(index):
        client = gateways[index % len(gateways)].connect()
        return [client.get(target, headers).status for _ in range(index, requests, connections)]

    statuses = sum(in_parallel(connections, send), [])
    assert set(statuses) <= {200, 429}
    return statuses.count(200)


@contextlib.contextmanager
def steady_load(gateways, target):
    """Keeps requests going until the block ends. Yields the statuses so far, all 200 or 429."""
    statuses, stopped = [], []

    def send(gateway):
        client = gateway.connect()
        while not stopped:
            statuses.append(client.get(target).status)
            let_time_pass(0.002, "the load is paced, to leave the servers some CPU")

    senders = [in_background(send, gateway) for gateway in gateways * 2]
    try:
        wait_until(lambda: len(statuses) > 10, "the load to begin")
        yield statuses
    finally:
        stopped.append(True)
        for sender in senders:
            sender.result()
    assert set(statuses) <= {200, 429}
