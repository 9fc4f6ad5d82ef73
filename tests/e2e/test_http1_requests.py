"""Requests on the wire: what is refused, and how the rest reach the upstream (RFC 9110, 9112)."""

import random
import socket
import struct

import pytest
from harness import Closed, in_background, wait_until
from harness.sockets import wait_until_read

GET = "GET / HTTP/1.1\r\nHost: a\r\n"
POST = "POST / HTTP/1.1\r\nHost: a\r\n"
CHUNKED = POST + "Transfer-Encoding: chunked\r\n\r\n"
# If the request before it is framed wrongly, this one reaches the upstream.
FOLLOWER = "GET /follower HTTP/1.1\r\nHost: a\r\n\r\n"

BAD_HEADS = {
    "no Host": "GET / HTTP/1.1\r\n",
    "two Hosts": GET + "Host: a\r\n",
    "space in Host": "GET / HTTP/1.1\r\nHost: a b\r\n",
    "slash in Host": "GET / HTTP/1.1\r\nHost: a/b\r\n",
    "user in Host": "GET / HTTP/1.1\r\nHost: me@a\r\n",
    "word for a port": "GET / HTTP/1.1\r\nHost: a:http\r\n",
    "negative length": POST + "Content-Length: -1\r\n",
    "signed length": POST + "Content-Length: +0\r\n",
    "hexadecimal length": POST + "Content-Length: 0x0\r\n",
    "empty length": POST + "Content-Length:\r\n",
    "overflowing length": POST + f"Content-Length: {2**64}\r\n",
    "two lengths": POST + "Content-Length: 0\r\nContent-Length: 5\r\n",
    "list of lengths": POST + "Content-Length: 0, 5\r\n",
    "length then chunked": POST + "Content-Length: 0\r\nTransfer-Encoding: chunked\r\n",
    "chunked then length": POST + "Transfer-Encoding: chunked\r\nContent-Length: 0\r\n",
    "chunked in 1.0": "POST / HTTP/1.0\r\nHost: a\r\nTransfer-Encoding: chunked\r\n",
    "space before a colon": GET + "X-Name : 1\r\n",
    "no colon": GET + "X-Name\r\n",
    "no name": GET + ": 1\r\n",
    "NUL in a value": GET + "X-Name: a\0b\r\n",
    "bare CR in a value": GET + "X-Name: a\rb\r\n",
    "space in the target": "GET /a b HTTP/1.1\r\nHost: a\r\n",
    "target without a slash": "GET a HTTP/1.1\r\nHost: a\r\n",
    "asterisk with GET": "GET * HTTP/1.1\r\nHost: a\r\n",
    "not HTTP": "hello there\r\n",
}
BAD_CODINGS = [
    "gzip",
    "identity",
    "chunked, gzip",
    "gzip, chunked",
    "chunked, chunked",
    "xchunked",
    "",
]
BAD_CHUNKS = {
    "size is no number": "zz\r\nab\r\n0\r\n\r\n",
    "size overflows": "10000000000000002\r\nab\r\n0\r\n\r\n",
    "data is too long": "2\r\nabc\r\n0\r\n\r\n",
    "endless size line": "2;" + "x" * 200_000,
    "endless trailer": "0\r\nX-Long: " + "x" * 200_000,
    "endless trailers": "0\r\n" + "X-Many: 1\r\n" * 20_000,
}


def refused_and_closed(gateway, request):
    wire = gateway.wire()
    reply = wire.exchange(request)
    assert "Date" in reply.headers and reply.headers["Connection"] == "close"
    assert wire.read_to_close() == b""
    return reply.status


def test_malformed_heads_get_400(gateway, upstream):
    statuses = {
        name: refused_and_closed(gateway, head + "\r\n" + FOLLOWER)
        for name, head in BAD_HEADS.items()
    }
    assert statuses == dict.fromkeys(BAD_HEADS, 400)
    assert not upstream.connections


def test_only_a_single_chunked_coding_is_accepted(gateway, upstream):
    for coding in [*BAD_CODINGS, "chunked\r\nTransfer-Encoding: chunked"]:
        request = f"{POST}Transfer-Encoding: {coding}\r\n\r\n{FOLLOWER}"
        assert refused_and_closed(gateway, request) in (400, 501), coding
    assert not upstream.connections
    request = POST + "Transfer-Encoding: Chunked\r\n\r\n1\r\na\r\n0\r\n\r\n"
    assert gateway.wire().exchange(request).status == 200


def test_malformed_chunks_never_complete_a_request(gateway, upstream):
    for name, chunks in BAD_CHUNKS.items():
        assert refused_and_closed(gateway, CHUNKED + chunks) in (400, 431), name
    assert not upstream.requests


def test_connect_is_refused(gateway, upstream):
    authority = f"127.0.0.1:{upstream.port}"
    reply = gateway.wire().exchange(f"CONNECT {authority} HTTP/1.1\r\nHost: {authority}\r\n\r\n")
    assert reply.status in (400, 405, 501)
    assert not upstream.connections


def test_an_absolute_target_chooses_the_route_and_never_the_address(start, upstream, new_upstream):
    named = new_upstream()
    gateway = start(routes=[{"host": "127.0.0.1", "path": "/in"}])
    authority = f"127.0.0.1:{named.port}"
    reply = gateway.wire().exchange(f"GET http://{authority}/in?q HTTP/1.1\r\nHost: other\r\n\r\n")
    assert reply.status == 200 and not named.connections
    assert (upstream.requests[0].target, upstream.requests[0].headers["Host"]) == (
        "/in?q",
        authority,
    )


def test_a_loop_back_to_the_gateway_is_noticed(start, unused_port):
    address = f"127.0.0.1:{unused_port}"
    assert start(listen=address, upstream=f"http://{address}").get().status == 508


def test_two_gateways_in_a_row_are_not_a_loop(start, upstream):
    assert start(upstream=start().url).get("/", {"Via": "1.1 edge"}).status == 200
    hops = upstream.requests[0].headers["Via"].split(", ")
    assert len(hops) == 3 and hops[0] == "1.1 edge"


def test_hop_by_hop_fields_are_dropped(gateway, upstream):
    hops = {
        "Connection": "X-Private, keep-alive",
        "x-private": "1",
        "Keep-Alive": "timeout=5",
        "Proxy-Connection": "keep-alive",
        "TE": "gzip",
        "Upgrade": "unasked",
    }
    assert gateway.get("/", hops | {"X-Public": "1"}).status == 200
    headers = upstream.requests[0].headers
    assert [name for name in hops if name in headers] == [] and "X-Public" in headers


def test_connection_cannot_remove_what_the_gateway_relies_on(gateway, upstream):
    named = "Connection: X-Forwarded-For, Via, Content-Length, Host\r\n"
    reply = gateway.wire().exchange(
        f"{POST}{named}Content-Length: {len(FOLLOWER)}\r\n\r\n{FOLLOWER}"
    )
    assert reply.status == 200
    (request,) = upstream.requests
    assert request.body == FOLLOWER.encode()
    assert all(name in request.headers for name in ("X-Forwarded-For", "Via", "Host"))


def test_an_upgrade_to_h2c_is_dropped(gateway, upstream):
    upgrade = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": ""}
    assert gateway.get("/", upgrade).status == 200
    assert [name for name in upgrade if name in upstream.requests[0].headers] == []


def test_fields_keep_their_order_spelling_and_bytes(gateway, upstream):
    fields = [("x-b", "1"), ("X-A", "caf\xe9\tau lait"), ("X-B", "2"), ("Cookie", "a=1")]
    gateway.request("PURGE", "/", fields)
    assert [field for field in upstream.requests[0].headers if field in fields] == fields
    assert upstream.requests[0].method == "PURGE"


def test_folded_values_are_unfolded_or_refused(gateway, upstream):
    reply = gateway.wire().exchange(GET + "X-One: a\r\n b\r\nX-Two: c\r\n\td\r\n\r\n")
    seen = [(each.headers["X-One"], each.headers["X-Two"]) for each in upstream.requests]
    assert (reply.status, seen) in [(200, [("a b", "c d")]), (400, [])]


def test_empty_lines_before_a_request_are_ignored(gateway):
    wire = gateway.wire()
    assert wire.exchange("\r\n" + POST + "Content-Length: 1\r\n\r\nx\r\n").status == 200
    assert wire.exchange(GET + "\r\n").status == 200


def test_chunk_framing_is_written_anew(gateway, upstream):
    # The upstream's reader takes no extensions.
    chunks = '002;a=b\r\nab\r\nA;quoted="x;y"\r\n0123456789\r\n0;last\r\n\r\n'
    assert gateway.wire().exchange(CHUNKED + chunks).status == 200
    assert upstream.requests[0].body == b"ab0123456789"


def test_trailers_cannot_restate_the_head(gateway, upstream):
    trailers = "Content-Length: 9\r\nTransfer-Encoding: chunked\r\nHost: b\r\nX-Sum: 1\r\n"
    reply = gateway.wire().exchange(f"{CHUNKED}1\r\na\r\n0\r\n{trailers}\r\n")
    seen = [(each.headers["Host"], each.trailers) for each in upstream.requests]
    assert (reply.status, seen) in [(200, [("a", [("X-Sum", "1")])]), (400, [])]


@pytest.mark.parametrize(
    "chunks, body", [("0\r\n\r\n", b""), ("3\r\nabc\r\n1\r\nd\r\n0\r\nX-Sum: 1\r\n\r\n", b"abcd")]
)
def test_a_request_may_be_split_anywhere(gateway, upstream, chunks, body):
    request, wire = CHUNKED + chunks, gateway.wire()
    for split in range(1, len(request)):
        wire.send(request[:split])
        wait_until_read(wire)
        assert wire.exchange(request[split:]).status == 200
    assert {(each.body, each.headers["Host"]) for each in upstream.requests} == {(body, "a")}


def test_pipelined_replies_keep_their_order(start, upstream):
    gateway = start(routes=[{"path": "/"}, {"path": "/closed", "limit": "0/s"}])
    upstream.handler = lambda stream: stream.reply(body=stream.read_message().target.encode())
    chance = random.Random(2)
    targets = [f"/{chance.choice(['open', 'closed'])}/{number}" for number in range(600)]
    bodies = ["\r\n", "Content-Length: 3\r\n\r\nabc", "Transfer-Encoding: chunked\r\n\r\n0\r\n\r\n"]
    # Refusing a body of unknown length closes the connection, so only admitted ones have chunks.
    requests = [
        f"PUT {target} HTTP/1.1\r\nHost: a\r\n{chance.choice(bodies[: 2 + ('open' in target)])}"
        for target in targets
    ]
    wire = gateway.wire()
    in_background(wire.send, "".join(requests))
    for target in targets:
        reply = wire.read_response()
        assert reply.status == 429 if "closed" in target else reply.body == target.encode()


def test_a_half_closed_client_gets_its_replies(gateway, upstream):
    upstream.manual()
    wire = gateway.wire()
    wire.send((GET + "\r\n") * 2)
    wire.half_close()
    for body in b"first", b"second":
        upstream.next().reply(body=body)
        assert wire.read_response().body == body
    assert wire.read_to_close() == b""


def test_nothing_is_served_after_connection_close(gateway, upstream):
    wire = gateway.wire()
    assert wire.exchange(GET + "Connection: close\r\n\r\n" + FOLLOWER).status == 200
    assert wire.read_to_close() == b""
    assert len(upstream.requests) == 1


def test_http_1_0_needs_no_host_and_closes(gateway, upstream):
    wire = gateway.wire()
    assert wire.exchange("GET / HTTP/1.0\r\n\r\n").body == b"hello"
    assert wire.read_to_close() == b""
    assert upstream.requests[0].headers["Host"]


def test_http_1_0_may_ask_for_keep_alive(gateway):
    wire = gateway.wire()
    for _ in range(2):
        reply = wire.exchange("GET / HTTP/1.0\r\nConnection: keep-alive\r\n\r\n")
        assert (reply.body, reply.headers["Connection"].lower()) == (b"hello", "keep-alive")


def test_http_1_0_gets_no_interim_replies_or_chunks(gateway, upstream):
    upstream.manual()
    wire = gateway.wire()
    wire.send("GET / HTTP/1.0\r\nConnection: keep-alive\r\n\r\n")
    far = upstream.next()
    far.respond(103)
    far.respond(200)
    far.send(b"plain")
    far.end({"X-Sum": "1"})
    head, body = wire.read_to_close().split(b"\r\n\r\n", 1)
    assert head.split()[1] == b"200" and b"chunked" not in head and body == b"plain"


def test_http_1_0_can_tell_a_truncated_reply(gateway, upstream):
    upstream.manual()
    wire = gateway.wire()
    wire.send("GET / HTTP/1.0\r\n\r\n")
    far = upstream.next()
    far.respond()
    near = wire.open_stream()
    near.read_head()
    far.connection.close()
    with pytest.raises(Closed):
        near.read()


def test_a_refusal_survives_the_body_that_is_still_coming(start):
    gateway = start(routes=[{"path": "/", "limit": "0/s"}])
    for size in 10, 100_000, 3_000_000:
        # Like most libraries, this client reads nothing until it has sent everything.
        assert gateway.request("POST", "/", body=b"x" * size).status == 429


def test_a_refused_body_is_never_read_as_a_request(start, upstream):
    gateway = start(routes=[{"path": "/", "limit": "0/s"}, {"path": "/follower"}])
    for expectation in "", "Expect: 100-continue\r\n":
        wire = gateway.wire()
        head = f"{POST}{expectation}Content-Length: {len(FOLLOWER)}\r\n\r\n"
        assert wire.exchange(head).status == 429
        wire.send(FOLLOWER)
        wire.half_close()
        assert wire.read_to_close() == b""
    assert not upstream.connections


def test_an_endless_refused_body_is_cut_off(start):
    gateway = start(routes=[{"path": "/", "limit": "0/s"}])
    stream = gateway.connect().start("POST", "/", length=None)
    assert stream.read_message().status == 429
    with pytest.raises(Closed):
        wait_until(lambda: stream.send(b"x" * 65_536), "the gateway to close")


def test_forwarding_fields_in_disguise_are_dropped(start, upstream):
    forged = [("X_Forwarded_For", "192.0.2.9"), ("x_real-ip", "192.0.2.9"), ("X_Note", "kept")]
    for trusted in ([], ["127.0.0.1"]):
        start(trusted_proxies=trusted).get("/", forged)
        assert [name for name, _ in upstream.requests[-1].headers if "_" in name] == ["X_Note"]


def test_an_empty_line_after_a_body_hides_no_hang_up(gateway, upstream):
    upstream.manual()
    near = gateway.dial()
    near.sendall(b"POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 2\r\n\r\n{}\r\n")
    upstream.next().read_message()
    busy = gateway.descriptors()
    near.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    near.close()
    wait_until(lambda: gateway.descriptors() == busy - 2, "both connections to close")
