"""What an operator and a failing Redis do to the gateways while they serve."""

import collections
import random
import signal
import threading
import time
from typing import Any, Callable

from callers import Node
from harness import Client, Wire, let_time_pass


class Operator:
    def __init__(self, seed: str, nodes: list[Node], settings: Callable[[int], Any]) -> None:
        self.tally: collections.Counter[str] = collections.Counter()
        self._random = random.Random(seed)
        self._nodes = nodes
        self._settings = settings
        self._edition = 0

    def run(self, stop: threading.Event) -> None:
        chores = [self.reload, self.reload, self.save_a_bad_config, self.watch, self.rotate_log]
        while not stop.wait(self._random.uniform(0.3, 2)):
            chore = self._random.choice(chores)
            chore(self._random.choice(self._nodes))
            self.tally[chore.__name__] += 1

    def reload(self, node: Node) -> None:
        self._edition += 1
        node.gateway.reload(**self._settings(self._edition))
        if self._edition % 3 == 0:
            node.gateway.process.send_signal(signal.SIGHUP)

    def save_a_bad_config(self, node: Node) -> None:
        since = len(node.gateway.log)
        node.gateway.save(f"slip{since}: 1")
        node.gateway.wait_for_log(f"unknown key .*slip{since}", since)

    def watch(self, node: Node) -> None:
        client = Client(Wire(node.gateway.dial(port=node.admin_port)))
        host = {"Host": f"127.0.0.1:{node.admin_port}"}
        assert b"penstock_requests_total" in client.get("/metrics", host).body
        for target in "/api/limits", "/api/status":
            reply = client.get(target, host)
            assert reply.status == 200 and reply.json(), reply
        client.close()

    def rotate_log(self, node: Node) -> None:
        if node.access_log.exists():
            node.access_log.rename(node.access_log.with_suffix(f".{time.time_ns()}"))
        node.gateway.process.send_signal(signal.SIGUSR1)


class Saboteur:
    """`faults` has the start and end of each, and whether Redis lost its data."""

    def __init__(self, seed: str, redis: Any) -> None:
        self.tally: collections.Counter[str] = collections.Counter()
        self.faults: list[tuple[float, float, bool]] = []
        self._random = random.Random(seed)
        self._redis = redis

    def run(self, stop: threading.Event) -> None:
        faults = [self.freeze, self.restart, self.fill, self.drop_connections, self.drop_scripts]
        while not stop.wait(self._random.uniform(8, 25)):
            fault, start = faults[len(self.faults) % len(faults)], time.time()
            fault()
            self.faults.append((start, time.time(), fault == self.restart))
            self.tally[f"Redis: {fault.__name__}"] += 1

    def _linger(self) -> None:
        let_time_pass(self._random.uniform(0.3, 4), "the length of the fault")

    def freeze(self) -> None:
        with self._redis.frozen():
            self._linger()

    def restart(self) -> None:
        self._redis.kill()
        self._linger()
        self._redis.start()

    def fill(self) -> None:
        self._redis("CONFIG", "SET", "maxmemory", 1)
        self._linger()
        self._redis("CONFIG", "SET", "maxmemory", 0)

    def drop_connections(self) -> None:
        self._redis("CLIENT", "KILL", "TYPE", "normal")

    def drop_scripts(self) -> None:
        self._redis("SCRIPT", "FLUSH")
