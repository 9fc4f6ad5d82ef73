"""Replies on the wire, and the pool of connections that they come over."""

import socket

import pytest
from harness import H1, H1_TLS, Closed, let_time_pass, wait_until
from harness.sockets import wait_until_read

OK = "HTTP/1.1 200 OK\r\n"
EMPTY = "Content-Length: 0\r\n\r\n"
BAD_REPLIES = {
    "not HTTP": "SSH-2.0-server\r\n\r\n",
    "short status": "HTTP/1.1 20 OK\r\n" + EMPTY,
    "two lengths": OK + "Content-Length: 1\r\nContent-Length: 2\r\n\r\nab",
    "bad length": OK + "Content-Length: some\r\n\r\n",
    "length and chunks": OK + "Content-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
    "bare CR": OK + "X-Name: a\rb\r\n" + EMPTY,
    "oversized head": OK + "X-Long: " + "x" * 70_000 + "\r\n" + EMPTY,
    "unasked upgrade": "HTTP/1.1 101 Go\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n",
}


@pytest.fixture
def gateway(start, upstream):
    """With one worker, and so one pool."""
    upstream.manual()
    return start(workers=1)


@pytest.fixture
def relay(gateway, upstream):
    """What a client gets when the upstream sends these bytes. One client makes all the calls."""
    client = gateway.connect()

    def run(reply, method="GET", then_close=False):
        near, far = client.start(method), upstream.next()
        far.send_raw(reply)
        if then_close:
            far.connection.close()
        return near.read_message()

    return run


def test_malformed_replies_give_502(relay):
    statuses = {name: relay(reply).status for name, reply in BAD_REPLIES.items()}
    assert statuses == dict.fromkeys(BAD_REPLIES, 502)
    assert relay(OK + "Content-Le", then_close=True).status == 502


def test_status_lines_as_real_servers_write_them(relay):
    assert relay("HTTP/1.1 200\r\n" + EMPTY).status == 200
    assert relay("HTTP/1.1 404 \r\n" + EMPTY).status == 404
    reply = relay("HTTP/1.1 599 Odd One\r\n" + EMPTY)
    assert (reply.status, reply.reason) == (599, "Odd One")


def test_hop_by_hop_fields_are_dropped(relay):
    hops = "Connection: X-Private\r\nX-Private: 1\r\nKeep-Alive: timeout=60\r\nUpgrade: h2\r\n"
    headers = relay(OK + hops + "X-Public: 1\r\n" + EMPTY).headers
    assert [name for name in ("X-Private", "Keep-Alive", "Upgrade") if name in headers] == []
    assert "X-Public" in headers


def test_a_reply_that_ends_with_its_connection_does_not_end_the_clients(relay):
    for version in "1.0", "1.1":
        assert relay(f"HTTP/{version} 200 OK\r\n\r\nall", then_close=True).body == b"all"


def test_lengths_on_bodiless_replies_announce_no_body(relay, upstream):
    assert relay(OK + "Content-Length: 99\r\n\r\n", "HEAD").headers["Content-Length"] == "99"
    assert relay(OK + "Transfer-Encoding: chunked\r\n\r\n", "HEAD").status == 200
    assert relay("HTTP/1.1 304 Same\r\nContent-Length: 99\r\n\r\n").status == 304
    assert relay("HTTP/1.1 204 Nothing\r\n\r\n").status == 204
    assert relay(OK + "Content-Length: 2\r\n\r\nok").body == b"ok"
    assert len(upstream.connections) == 1


@pytest.mark.parametrize(
    "chunks, body", [("0\r\n\r\n", b""), ("2;x\r\nab\r\n0\r\nA: 1\r\n\r\n", b"ab")]
)
def test_a_reply_may_be_split_anywhere(gateway, upstream, chunks, body):
    reply = f"HTTP/1.1 100\r\n\r\nHTTP/1.1 200\r\nTransfer-Encoding: chunked\r\n\r\n{chunks}"
    client = gateway.connect()
    for split in range(1, len(reply)):
        near, far = client.start(), upstream.next()
        far.connection.send(reply[:split])
        wait_until_read(far.connection)
        far.send_raw(reply[split:])
        message = near.read_message()
        assert (message.status, message.body) == (200, body)


def test_a_bad_chunk_truncates_the_reply(gateway, upstream):
    near, far = gateway.connect().start(), upstream.next()
    far.respond()
    near.read_head()
    far.send_raw("zz\r\n")
    with pytest.raises(Closed):
        near.read()


def test_connections_are_reused_across_clients(gateway, upstream):
    upstream.handler = upstream.record
    assert gateway.statuses(10, "/", {"Connection": "close"}) == [200] * 10
    assert len(upstream.connections) == 1


@pytest.mark.parametrize(
    "reply",
    [
        OK + "Connection: close\r\n" + EMPTY,
        "HTTP/1.0 200 OK\r\n" + EMPTY,
        OK + EMPTY + OK + "Content-Length: 7\r\n\r\nsurplus",
    ],
    ids=["close", "1.0", "surplus"],
)
def test_a_spoilt_connection_is_not_reused(relay, upstream, reply):
    assert relay(reply).body == b""
    assert relay(OK + "Content-Length: 4\r\n\r\nmine").body == b"mine"
    assert len(upstream.connections) == 2


def test_bytes_on_an_idle_connection_close_it(relay, upstream):
    relay(OK + EMPTY)
    idle = upstream.connections[0]
    idle.send("HTTP/1.1 408 Timeout\r\n" + EMPTY)
    wait_until(lambda: idle.socket.fileno() < 0, "the gateway to close the connection")
    assert relay(OK + EMPTY).status == 200


@pytest.mark.parametrize("ending", ["close", "reset"])
def test_a_connection_that_ended_while_idle_fails_no_request(gateway, upstream, ending):
    upstream.handler = upstream.record
    client = gateway.connect()
    for _ in range(5):
        assert client.request("POST", "/", body=b"once").status == 200
        in_use = gateway.descriptors()
        getattr(upstream.connections[-1], ending)()
        wait_until(lambda: gateway.descriptors() < in_use, "the gateway to drop the connection")
    assert len(upstream.requests) == 5


def test_a_get_that_meets_a_stale_connection_is_retried_once_uncharged(start, upstream):
    gateway = start(
        workers=1, routes=[{"path": "/", "limit": {"rate": "9/h", "align": "first-request"}}]
    )
    client = gateway.connect()
    client.get()
    upstream.manual()
    near = client.start()
    upstream.next().connection.close()
    upstream.next().reply()
    reply = near.read_message()
    assert (reply.status, reply.headers["X-RateLimit-Remaining"]) == (200, "7")

    near = client.start()
    upstream.next().connection.close()
    upstream.next().connection.close()
    assert near.read_message().status == 502


@pytest.mark.parametrize("method, partial", [("POST", ""), ("PATCH", ""), ("GET", "HTTP/1.1 2")])
def test_what_may_have_been_acted_on_is_not_retried(relay, upstream, method, partial):
    relay(OK + EMPTY)
    assert relay(partial, method, then_close=True).status == 502
    assert len(upstream.connections) == 1


def test_a_put_is_never_retried_without_its_body(gateway, upstream):
    upstream.handler = upstream.record
    client, body = gateway.connect(), b"x" * 500_000
    client.get()

    def drop_once(stream):
        upstream.handler = upstream.record
        stream.read_message()
        stream.connection.close()

    upstream.handler = drop_once
    status = client.request("PUT", "/", body=body).status
    assert (status, [each.body for each in upstream.requests[1:]]) in [(502, []), (200, [body])]


def test_an_early_reply_survives_the_upstream_closing(gateway, upstream):
    near, far = gateway.connect().start("POST", "/", length=10**9), upstream.next()
    near.send(b"x" * 50_000)
    far.reply(401, {"Connection": "close"}, b"who?")
    far.connection.close()
    near.send(b"x" * 50_000)
    reply = near.read_message()
    assert (reply.status, reply.body) == (401, b"who?")


def test_a_connection_with_half_an_upload_is_not_reused(gateway, upstream):
    near, far = gateway.connect().start("POST", "/", length=100), upstream.next()
    far.reply(401)
    assert near.read_message().status == 401
    upstream.handler = upstream.record
    assert gateway.get().status == 200
    assert len(upstream.connections) == 2


def test_a_refused_connection_gives_502_and_one_line_of_reasons(start, unused_port):
    gateway = start(
        workers=1, upstream=f"http://127.0.0.1:{unused_port}", routes=[{"path": "/api"}]
    )
    reply = gateway.get("/api")
    assert (reply.status, reply.json()["status"]) == (502, 502)
    assert str(unused_port).encode() not in reply.body
    line = gateway.wait_for_log(r"(?i)warn.*refused.*")[0]
    assert "/api" in line and f"127.0.0.1:{unused_port}" in line
    assert set(gateway.statuses(100, "/api")) <= {502, 503}
    gateway.stop()
    assert gateway.log.count("warn") < 20


def test_a_connection_that_is_never_accepted_gives_504(start):
    with socket.create_server(("127.0.0.1", 0), backlog=0) as full:
        address = full.getsockname()
        with socket.create_connection(address):
            gateway = start(upstream="http://%s:%d" % address, timeouts={"connect": "100ms"})
            assert gateway.get().status == 504
    gateway.wait_for_log(r"warn.*connect")


def test_a_late_head_gives_504_with_the_reason(start, upstream):
    gateway = start(timeouts={"response_head": "100ms"})
    upstream.manual()
    assert gateway.get().status == 504
    gateway.wait_for_log(rf"warn.*127.0.0.1:{upstream.port}")


@pytest.mark.parametrize("protocol", [H1, H1_TLS], ids=str)
def test_an_event_stream_outlives_the_timeouts_until_its_client_leaves(start, upstream, protocol):
    gateway = start(
        protocol=protocol, timeouts=dict.fromkeys(["response_head", "stall", "idle"], "2s")
    )
    upstream.manual()
    near, far = gateway.connect().start(), upstream.next()
    far.respond(200, {"Content-Type": "text/event-stream"})
    near.read_head()
    for _ in range(22):
        far.send(b"data: 20 byte item\n\n")
        assert near.read_exactly(20) == b"data: 20 byte item\n\n"
        let_time_pass(0.1, "events are paced so that the stream outlasts the 2 s timeouts")
    near.connection.close()
    with pytest.raises(Closed):
        wait_until(lambda: far.send(b": still here\n\n"), "the upstream's side to close")


def test_a_client_that_leaves_while_waiting_releases_the_upstream(gateway, upstream):
    near, far = gateway.connect().start(), upstream.next()
    let_time_pass(1.3, "a FIN within a second of the request is taken for a half-close")
    near.connection.close()
    assert far.connection.read_to_close() == b""
