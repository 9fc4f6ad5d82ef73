"""What must hold whichever protocol the client speaks, and whichever the upstream does."""

import contextlib
import itertools
import random
import secrets

import pytest
from harness import PROTOCOLS, Closed, Gateway, Upstream, in_background, in_parallel
from harness import wait_until, wait_until_steady

ROUTES = """
routes:
  - path: /
  - path: /limited
    limit: {rate: 2/h, align: first-request, per: "header:X-Key"}
  - path: /one-at-a-time
    limit: {concurrency: 1, per: "header:X-Key"}
  - path: /small
    max_body: 1000
  - path: /impatient
    timeouts: {response_head: 100ms}
  - path: /stalling
    timeouts: {stall: 500ms}
"""
BODY = random.Random(1).randbytes(1_000_003)


@pytest.fixture(
    scope="module",
    params=itertools.product(PROTOCOLS, repeat=2),
    ids=lambda pair: f"{pair[0]}-to-{pair[1]}",
)
def pair(request, tmp_path_factory):
    """Shared by a pair's tests, so that they also meet what the ones before them left behind."""
    client_protocol, upstream_protocol = request.param
    with contextlib.closing(Upstream(upstream_protocol)) as upstream:
        gateway = Gateway(tmp_path_factory.mktemp("pair"), listen=client_protocol.listener)
        gateway.protocol = client_protocol
        gateway.save(ROUTES, workers=2, **upstream.settings())
        yield gateway.start(), upstream
        gateway.stop()


@pytest.fixture
def gateway(pair):
    gateway, since = pair[0], len(pair[0].log)
    yield gateway
    gateway.disconnect()
    print(gateway.log[since:])


@pytest.fixture
def upstream(pair):
    pair[1].requests.clear()
    pair[1].handler = pair[1].record
    return pair[1]


@pytest.fixture
def client(gateway):
    return gateway.connect()


@pytest.fixture
def key():
    return {"X-Key": secrets.token_hex(8)}


@pytest.fixture
def exchange(client, upstream):
    """Starts a request, and gives the client's end of it and the upstream's."""

    def start(*arguments, **options):
        upstream.manual()
        return client.start(*arguments, **options), upstream.next()

    return start


def echo(stream):
    stream.reply(200, body=stream.read_message().body)


def test_heads_pass_both_ways(exchange, upstream):
    sent = [("X-Many", "1"), ("X-Other", "a"), ("X-Many", "2"), ("X-Empty", "")]
    near, far = exchange("DELETE", "/a%20b/c?x=1&y=%2F", sent)
    request = far.read_message()
    assert (request.method, request.target, request.body) == ("DELETE", "/a%20b/c?x=1&y=%2F", b"")
    assert request.version == ("2" if upstream.protocol.is_h2 else "1.1")
    assert request.headers.all("X-Many") == ["1", "2"] and request.headers["X-Empty"] == ""
    assert "Transfer-Encoding" not in request.headers

    far.reply(299, [("Set-Cookie", "a=1"), ("Set-Cookie", "b=2")], b"done")
    reply = near.read_message()
    assert (reply.status, reply.body) == (299, b"done")
    assert reply.headers.all("Set-Cookie") == ["a=1", "b=2"]


def test_the_upstream_learns_who_called(gateway, upstream):
    claims = {"X-Forwarded-For": "10.1.1.1", "X-Forwarded-Proto": "ftp", "X-Forwarded-Host": "x"}
    gateway.get("/", {"Host": "shop.test:8443"} | claims, source="127.0.0.2")
    headers = upstream.requests[0].headers
    assert headers["Host"] == headers["X-Forwarded-Host"] == "shop.test:8443"
    assert headers["X-Forwarded-For"] == "127.0.0.2"
    assert headers["X-Forwarded-Proto"] == gateway.protocol.scheme
    assert headers["Via"].startswith("2" if gateway.protocol.is_h2 else "1.1 ")


def test_bodies_of_every_size_arrive_whole(client, upstream):
    upstream.handler = echo
    for size in 0, 1, 16_384, 65_535, 65_537, len(BODY):
        assert client.request("POST", "/", body=BODY[:size]).body == BODY[:size]


def test_trailers_pass_both_ways(exchange):
    near, far = exchange("POST", "/", {"TE": "trailers"}, length=None)
    near.send(b"question")
    near.end({"X-Checksum": "1"})
    request = far.read_message()
    assert (request.body, request.trailers["X-Checksum"]) == (b"question", "1")
    assert "X-Checksum" not in request.headers

    far.respond()
    far.send(b"answer")
    far.end([("X-Result", "a"), ("X-Result", "b")])
    reply = near.read_message()
    assert (reply.body, reply.trailers.all("X-Result")) == (b"answer", ["a", "b"])


def test_both_directions_stream_at_once(exchange):
    near, far = exchange("POST", "/", length=None)
    far.respond(200, {"Content-Type": "text/event-stream"})
    assert near.read_head().status == 200
    for event in b"data: one\n\n", b"data: two\n\n":
        near.send(event)
        assert far.read_exactly(len(event)) == event
        far.send(event)
        assert near.read_exactly(len(event)) == event
    near.end()
    assert far.read() == b""
    far.end()
    assert near.read() == b""


@pytest.mark.parametrize("direction", ["upload", "download"])
def test_a_reader_that_stops_holds_the_sender_back(exchange, direction):
    near, far = exchange("POST", "/", length=None if direction == "upload" else 0)
    if direction == "download":
        far.read_message()
        far.respond()
        near.read_head()
    sender, reader = (near, far) if direction == "upload" else (far, near)
    sent, enough = [], []

    def pour():
        while not enough and len(sent) < 100:
            sender.send(BODY)
            sent.append(len(BODY))
        sender.end()

    pouring = in_background(pour)
    assert wait_until_steady(lambda: len(sent)) < 100
    enough.append(True)
    body = reader.read_message().body
    pouring.result()
    assert body == BODY * len(sent)
    if direction == "upload":
        far.reply()
        assert near.read_message().status == 200


def test_replies_that_have_no_body(client, upstream):
    def answer(stream):
        stream.reply(int(stream.read_message().target[1:]), body=b"")

    head = client.request("HEAD", "/")
    assert (head.status, head.headers["Content-Length"], head.body) == (200, "5", b"")
    upstream.handler = answer
    for status in 204, 304, 200:
        reply = client.get(f"/{status}")
        assert (reply.status, reply.body) == (status, b"")
        assert status == 200 or "Transfer-Encoding" not in reply.headers


def test_interim_replies_are_passed_on(exchange):
    near, far = exchange("PUT", "/", {"Expect": "100-continue"}, length=4)
    far.respond(100)
    assert near.read_head().status == 100
    near.send(b"body")
    near.end()
    assert far.read_message().body == b"body"
    far.respond(103, {"Link": "</a.css>; rel=preload"})
    assert near.read_head().headers["Link"] == "</a.css>; rel=preload"
    far.reply(201)
    reply = near.read_message()
    assert reply.status == 201 and "Link" not in reply.headers


def test_an_early_reply_reaches_a_client_that_is_still_sending(exchange):
    near, far = exchange("POST", "/", length=100 * len(BODY))
    near.send(b"start")
    far.read_exactly(5)
    far.reply(413, body=b"too much")
    reply = near.read_message()
    assert (reply.status, reply.body) == (413, b"too much")


@pytest.mark.parametrize("length", [100, None])
def test_a_truncated_reply_stays_truncated(exchange, length):
    near, far = exchange()
    far.respond(length=length)
    far.send(b"half")
    near.read_head()
    assert near.read_exactly(4) == b"half"
    far.connection.close()
    with pytest.raises(Closed):
        near.read()


def test_a_truncated_upload_stays_truncated(exchange):
    near, far = exchange("POST", "/", length=None)
    near.send(b"half")
    assert far.read_exactly(4) == b"half"
    near.connection.close()
    with pytest.raises(Closed):
        far.read()


@pytest.mark.parametrize("moment", ["before the reply", "during the reply"])
def test_a_hang_up_reaches_the_upstream_and_frees_the_slot(
    gateway, upstream, exchange, key, moment
):
    near, far = exchange("GET", "/one-at-a-time", key)
    assert gateway.get("/one-at-a-time", key).status == 429
    if moment == "during the reply":
        far.respond()
        near.read_head()
    near.abort()
    far.wait_for_abort()
    if not upstream.protocol.is_h2:
        far.connection.close()
    upstream.handler = upstream.record
    wait_until(lambda: gateway.get("/one-at-a-time", key).status == 200)


def test_an_upstream_that_hangs_up_gives_502(exchange):
    near, far = exchange("POST", "/")
    far.abort()
    assert near.read_message().status == 502


def test_a_silent_upstream_gives_504(client, upstream):
    upstream.handler = lambda stream: stream.wait_for_abort()
    assert client.get("/impatient").status == 504
    upstream.handler = upstream.record
    assert client.get("/").status == 200


def test_a_stalled_reply_is_cut_off(client, upstream):
    def stall(stream):
        stream.respond()
        stream.wait_for_abort()

    upstream.handler = stall
    with pytest.raises(Closed):
        client.get("/stalling")


def test_a_limit_counts_each_request_on_a_connection(client, upstream, key):
    replies = [client.get("/limited", key) for _ in range(3)]
    assert [reply.status for reply in replies] == [200, 200, 429]
    assert [reply.headers["X-RateLimit-Remaining"] for reply in replies] == ["1", "0", "0"]
    assert replies[2].json()["retry_after"] == int(replies[2].headers["Retry-After"])
    assert client.request("HEAD", "/limited", key).body == b""
    assert client.get("/").status == 200
    assert len(upstream.requests) == 3

    refused = client.start("POST", "/limited", key | {"Expect": "100-continue"}, length=10)
    assert refused.read_head().status == 429


def test_max_body(gateway, upstream):
    assert gateway.request("POST", "/small", body=BODY[:1000]).status == 200
    assert gateway.connect().start("POST", "/small", length=1001).read_message().status == 413
    stream = gateway.connect().start("POST", "/small", length=None)
    stream.send(BODY[:1001])
    assert stream.read_message().status == 413
    assert len(upstream.requests) == 1


def test_parallel_callers_get_their_own_replies(gateway, upstream):
    upstream.handler = echo

    def call(number):
        client = gateway.connect()
        for body in (b"%d.%d;" % (number, turn) * 7**turn for turn in range(5)):
            assert client.request("POST", "/", body=body).body == body

    in_parallel(8, call)
