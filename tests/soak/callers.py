"""The soak's clients: most of them orderly, some slow, and some that vanish."""

import collections
import contextlib
import dataclasses
import gzip
import json
import pathlib
import random
import ssl
import threading
import time
from typing import Any

from harness import H1, PROTOCOLS, Client, Closed, let_time_pass
from origin import ACTS, content
from site_config import LIMITS

SIZES = (0, 0, 0, 1, 100, 101, 5_000, 70_001, 300_000)


@dataclasses.dataclass
class Node:
    name: str
    gateway: Any
    ports: list[int]
    admin_port: int
    access_log: pathlib.Path


@dataclasses.dataclass
class Errand:
    target: str
    fields: dict[str, str]
    body: bytes

    def start(self, connection: Any) -> Any:
        method = "PUT" if self.body else "GET"
        return Client(connection).start(method, self.target, self.fields, len(self.body))

    def send(self, connection: Any) -> Any:
        stream = self.start(connection)
        stream.send(self.body)
        stream.end()
        return stream


class Caller:
    """Makes one connection after another. `tally` counts how its requests ended."""

    def __init__(self, seed: str, nodes: list[Node]) -> None:
        self.tally: collections.Counter[str] = collections.Counter()
        self._seed = seed
        self._random = random.Random(seed)
        self._nodes = nodes
        self._node = nodes[0]
        self._count = 0

    def run(self, stop: threading.Event) -> None:
        habits = {
            self.ask_in_turn: 10,
            self.meet_a_bad_upstream: 5,
            self.vanish: 5,
            self.dawdle: 2,
            self.go_silent: 1,
            self.tunnel: 1,
        }
        while not stop.wait(self._random.uniform(0, 0.3)):
            habit = self._random.choices(list(habits), list(habits.values()))[0]
            self._node = self._random.choice(self._nodes)
            protocol = H1 if habit == self.tunnel else self._random.choice(PROTOCOLS)
            try:
                with contextlib.closing(self._connect(protocol)) as connection:
                    habit(connection)
                self.tally[habit.__name__] += 1
            except (Closed, ConnectionError, ssl.SSLError):
                self.tally[f"{habit.__name__}, cut off"] += 1

    def _connect(self, protocol: Any) -> Any:
        plain, secure, proxied = self._node.ports
        if protocol.tls or self._random.random() < 0.7:
            return protocol.client(self._node.gateway.dial(port=secure if protocol.tls else plain))
        sock = self._node.gateway.dial(port=proxied)
        sock.sendall(b"PROXY TCP4 192.0.2.%d 127.0.0.1 1 2\r\n" % self._random.randrange(256))
        return protocol.client(sock)

    def _errand(self, limit: str = "", act: str = "", group: str = "", upload: int = -1) -> Errand:
        self._count += 1
        choose, identifier = self._random.choice, f"{self._seed}-{self._count}"
        limit, key = limit or choose(["open", *LIMITS]), f"secret-{self._random.randrange(20)}"
        body = content(identifier, upload if upload >= 0 else choose(SIZES))
        if limit == "login":
            body = json.dumps({"user": key}).encode()
        fields = {
            "X-Id": identifier,
            "X-Node": self._node.name,
            "X-Key": key,
            "X-Act": act or "answer",
            "X-Upload": str(len(body)),
            "X-Download": str(choose(SIZES)),
            "X-Sent": str(time.time()),
        }
        return Errand(f"/{group or choose(PROTOCOLS).name}/{limit}", fields, body)

    def _judge(self, errand: Errand, reply: Any) -> None:
        identifier = errand.fields["X-Id"]
        assert reply.status in (200, 408, 429, 502, 503, 504), f"{identifier}: {reply}"
        if reply.status != 200:
            assert reply.json()["status"] == reply.status, f"{identifier}: {reply}"
            return
        assert reply.headers["X-Id"] == identifier, f"{identifier} got another's reply"
        assert errand.fields["X-Act"] == "answer", f"{identifier}: a broken reply looked whole"
        if "Content-Encoding" in reply.headers:
            assert gzip.decompress(reply.body) == b'{"cost": 9}'
        else:
            expected = content(identifier, int(errand.fields["X-Download"]))
            assert reply.body == expected, f"{identifier}: wrong body"

    def ask_in_turn(self, connection: Any) -> None:
        """Several at a time: as streams in HTTP/2, and pipelined in HTTP/1."""
        for _ in range(self._random.randint(1, 4)):
            errands = [self._errand(upload=0) for _ in range(self._random.randint(0, 2))]
            errands.append(self._errand(upload=self._random.choice(SIZES[:-2])))
            self.tally["orderly requests"] += len(errands)
            streams = [errand.send(connection) for errand in errands]
            for errand, stream in zip(errands, streams):
                reply = stream.read_message()
                self._judge(errand, reply)
                self.tally[f"orderly {reply.status}"] += 1
            let_time_pass(self._random.uniform(0, 0.2), "the connection idles between batches")

    def meet_a_bad_upstream(self, connection: Any) -> None:
        errand = self._errand(self._random.choice(["open", "tokens"]), self._random.choice(ACTS))
        self._judge(errand, errand.send(connection).read_message())

    def vanish(self, connection: Any) -> None:
        errand = self._errand(act=self._random.choice(["answer", "hang"]))
        stream = errand.start(connection)
        if self._random.random() < 0.5:
            stream.send(errand.body[: len(errand.body) // 2])
        else:
            stream.send(errand.body)
            stream.end()
        let_time_pass(self._random.choice([0, 0.002, 0.1]), "the caller leaves at varying stages")
        self._random.choice([stream.abort, connection.reset, connection.close])()

    def dawdle(self, connection: Any) -> None:
        errand = self._errand("open", upload=300_000)
        stream = errand.start(connection)
        for start in range(0, len(errand.body), 60_000):
            let_time_pass(0.1, "a slow sender")
            stream.send(errand.body[start : start + 60_000])
        stream.end()
        let_time_pass(0.5, "a slow reader")
        self._judge(errand, stream.read_message())

    def go_silent(self, connection: Any) -> None:
        """Until the gateway's timeout ends the request."""
        errand = self._errand("open", upload=100)
        reply = errand.start(connection).read_message()
        assert reply.status != 200, "a request without its body was answered"
        self._judge(errand, reply)

    def tunnel(self, connection: Any) -> None:
        errand = self._errand("open", group="h1", upload=0)
        errand.fields |= {"Connection": "Upgrade", "Upgrade": "websocket"}
        if errand.start(connection).read_head().status != 101:
            raise Closed("no tunnel")
        for index in range(3):
            line = f"{errand.fields['X-Id']} {index}"
            connection.send(line + "\r\n")
            assert connection.read_line() == line, "a tunnel carried another's bytes"
