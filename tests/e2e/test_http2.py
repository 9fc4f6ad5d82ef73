"""HTTP/2's own rules (RFC 9113): streams, errors, bounds, flow control and GOAWAY."""

import contextlib
import socket
import struct

import pytest
from h2.errors import ErrorCodes as Code
from harness import H1, H2_TLS, H2C, PATIENCE, SANITIZED, Closed, Wire, peers
from harness import in_background, wait_until, wait_until_steady
from harness.frames import CONTINUATION, DATA, END_HEADERS, END_STREAM, GOAWAY, HEADERS, PING
from harness.frames import PUSH_PROMISE, RST_STREAM, SETTINGS, WINDOW_UPDATE
from harness.frames import Frames, encode, number, request
from hyperframe import frame

MOST_STREAMS = 128
GET = request()
# GET, http, / and an authority, from HPACK's static table.
BLOCK = b"\x82\x86\x84\x01\x01a"
OPEN = encode(HEADERS, END_HEADERS, 1, BLOCK)

MALFORMED = {
    "no method": GET[1:],
    "no path": GET[:3],
    "empty path": request(""),
    "path without a slash": request("a"),
    "space in the path": request("/a HTTP/1.1"),
    "space in the method": request("/", "GET /x"),
    "two paths": GET + [(":path", "/b")],
    "no authority": GET[:2] + GET[3:],
    "slash in the authority": GET[:2] + [(":authority", "a/b")] + GET[3:],
    "user in the authority": GET[:2] + [(":authority", "me@a")] + GET[3:],
    "Host unlike the authority": GET + [("host", "b.test")],
    "unknown pseudo-field": GET + [(":other", "1")],
    "late pseudo-field": GET[:3] + [("a", "1")] + GET[3:],
    "upper-case name": GET + [("X-Name", "1")],
    "colon in a name": GET + [("a:b", "1")],
    "line break in a value": GET + [("a", "1\r\nb: 2")],
    "NUL in a value": GET + [("a", "1\0")],
    "space before a value": GET + [("a", " 1")],
    "Connection": GET + [("connection", "close")],
    "Transfer-Encoding": GET + [("transfer-encoding", "chunked")],
    "TE other than trailers": GET + [("te", "gzip")],
    "length without a body": GET + [("content-length", "5")],
    "no scheme": GET[:1] + GET[2:],
    "bad scheme": GET[:1] + [(":scheme", "1ttp")] + GET[2:],
    "empty scheme": GET[:1] + [(":scheme", "")] + GET[2:],
    "two methods": GET + [(":method", "GET")],
    "two schemes": GET + [(":scheme", "http")],
    "two authorities": GET + [(":authority", "a.test")],
    "two Hosts": GET + [("host", "a.test")] * 2,
    "empty authority": GET[:2] + [(":authority", "")] + GET[3:] + [("host", "a.test")],
    "status in a request": GET + [(":status", "200")],
    "extended CONNECT": request("/", "CONNECT") + [(":protocol", "websocket")],
    "CONNECT with a path": request("/", "CONNECT"),
    "line break in the path": request("/a\r\nb"),
    "tab in the path": request("/a\tb"),
    "asterisk without OPTIONS": request("*"),
    "empty name": GET + [("", "1")],
    "space in a name": GET + [("a b", "1")],
    "non-ASCII name": GET + [("é", "1")],
    "line break in a long value": GET + [("a", "12345678\n")],
    "DEL in a long value": GET + [("a", "1234\x7f56789")],
    "tab after a value": GET + [("a", "1\t")],
    "Keep-Alive": GET + [("keep-alive", "timeout=5")],
    "Proxy-Connection": GET + [("proxy-connection", "close")],
    "Upgrade": GET + [("upgrade", "websocket")],
    "two lengths": GET + [("content-length", "0")] * 2,
    "signed length": GET + [("content-length", "-0")],
    "empty length": GET + [("content-length", "")],
}

# Each with the flags of its frame.
MALFORMED_TRAILERS = {
    "not the end": ([("a", "1")], 0),
    "pseudo-field": ([(":path", "/")], END_STREAM),
    "line break in a value": ([("a", "1\r\nb: 2")], END_STREAM),
    "Connection": ([("connection", "close")], END_STREAM),
    "length": ([("content-length", "0")], END_STREAM),
}

CONNECTION_ERRORS = {
    "DATA on stream 0": (encode(DATA, 0, 0, b"x"), Code.PROTOCOL_ERROR),
    "DATA on an idle stream": (encode(DATA, 0, 1, b"x"), Code.PROTOCOL_ERROR),
    "RST_STREAM on an idle stream": (encode(RST_STREAM, 0, 1, number(0)), Code.PROTOCOL_ERROR),
    "even stream": (encode(HEADERS, END_HEADERS, 2, BLOCK), Code.PROTOCOL_ERROR),
    "stray CONTINUATION": (encode(CONTINUATION, END_HEADERS, 1, BLOCK), Code.PROTOCOL_ERROR),
    "interrupted block": (
        encode(HEADERS, 0, 1, BLOCK) + encode(PING, 0, 0, bytes(8)),
        Code.PROTOCOL_ERROR,
    ),
    "push by a client": (
        OPEN + encode(PUSH_PROMISE, END_HEADERS, 1, number(2) + BLOCK),
        Code.PROTOCOL_ERROR,
    ),
    "bad HPACK": (encode(HEADERS, END_HEADERS, 1, b"\x80"), Code.COMPRESSION_ERROR),
    "short PING": (encode(PING, 0, 0, b"x"), Code.FRAME_SIZE_ERROR),
    "oversized frame": (encode(HEADERS, END_HEADERS, 1, bytes(1 << 20)), Code.FRAME_SIZE_ERROR),
    "window grown by 0": (encode(WINDOW_UPDATE, 0, 0, number(0)), Code.PROTOCOL_ERROR),
    "window overflow": (encode(WINDOW_UPDATE, 0, 0, number(2**31 - 1)), Code.FLOW_CONTROL_ERROR),
    "huge initial window": (
        encode(SETTINGS, 0, 0, struct.pack(">HI", 4, 2**31)),
        Code.FLOW_CONTROL_ERROR,
    ),
}


@pytest.fixture
def gateway(start):
    return start(protocol=H2C, workers=1)


@pytest.fixture
def frames(gateway):
    return Frames(gateway.wire())


def test_a_malformed_request_fails_alone(frames, upstream):
    for index, (name, fields) in enumerate(MALFORMED.items()):
        # The second time, the fields come from HPACK's table.
        for stream in 4 * index + 1, 4 * index + 3:
            frames.headers(stream, fields)
            assert frames.outcome(stream) in (400, ("reset", Code.PROTOCOL_ERROR)), name
    frames.headers(999, GET + [("host", "a.test")])
    assert frames.outcome(999) == 200
    assert len(upstream.requests) == 1


def test_connection_errors_end_in_goaway(gateway):
    for name, (data, code) in CONNECTION_ERRORS.items():
        frames = Frames(gateway.wire())
        with contextlib.suppress(Closed):
            frames.wire.send(data)
        assert frames.until(frame.GoAwayFrame).error_code == code, name
        frames.wire.read_to_close()


@pytest.mark.parametrize("pieces", [[b"abc"], [b"abcdef"], [b"abcde", b"f"]], ids=repr)
def test_a_body_must_be_as_long_as_stated(frames, upstream, pieces):
    frames.headers(1, request("/", "POST") + [("content-length", "5")], 0)
    frames.wire.send(b"".join(encode(DATA, piece is pieces[-1], 1, piece) for piece in pieces))
    assert frames.outcome(1) in (400, ("reset", Code.PROTOCOL_ERROR))
    assert all(each.body == b"abcde" for each in upstream.requests)


def test_malformed_trailers_reset_the_stream(frames, upstream):
    for index, (name, trailers) in enumerate(MALFORMED_TRAILERS.items()):
        frames.headers(2 * index + 1, request("/", "POST"), 0)
        frames.headers(2 * index + 1, *trailers)
        assert frames.outcome(2 * index + 1) == ("reset", Code.PROTOCOL_ERROR), name
    frames.headers(99, request("/", "POST") + [("content-length", "5")], 0)
    frames.headers(99, [("a", "1")])
    assert frames.outcome(99) == ("reset", Code.PROTOCOL_ERROR), "ahead of the body"
    assert not upstream.requests


def test_the_body_of_a_malformed_request_goes_nowhere(frames, upstream):
    opening = frames.encode_headers(1, request("/", "POST") + [("content-length", "9" * 19)], 0)
    frames.wire.send(opening + encode(DATA, 0, 1, b"x") + frames.encode_headers(1, GET))
    assert frames.outcome(1) == ("reset", Code.PROTOCOL_ERROR)
    frames.ping()
    assert not upstream.connections


def test_reply_fields_of_any_size_arrive_whole(gateway, upstream):
    sizes = 0, 126, 127, 128, 254, 255, 16_384, 20_000
    fields = {f"X-Size_^{size}-AZ": "V" * size for size in sizes}
    upstream.handler = lambda stream: stream.reply(headers=list(fields.items()))
    headers = gateway.get().headers
    assert {name: headers[name] for name in fields} == fields


def test_replies_stay_with_their_streams_when_some_are_reset(start):
    routes = [{"path": f"/{stream}", "limit": "0/s"} for stream in range(1, 20, 2)]
    frames = Frames(start(routes=routes).wire())
    burst = b"".join(frames.encode_headers(each, request(f"/{each}")) for each in range(1, 20, 2))
    resets = (encode(RST_STREAM, 0, each, number(Code.CANCEL)) for each in (1, 7, 9, 17))
    frames.wire.send(burst + b"".join(resets))
    for stream in 3, 5, 11, 13, 15, 19:
        reply = frames.until(frame.HeadersFrame)
        assert reply.stream_id == stream and f'"/{stream}"' in reply.fields["ratelimit"]


def test_a_smaller_header_table_is_announced(frames):
    frames.send(SETTINGS, 0, 0, struct.pack(">HI", frame.SettingsFrame.HEADER_TABLE_SIZE, 0))
    frames.headers(1, GET)
    reply = frames.until(frame.HeadersFrame)
    assert reply.data.startswith(b"\x20") and reply.fields[":status"] == "200"


def test_frames_after_a_stream_s_end_are_errors(gateway, upstream):
    upstream.manual()
    for late in encode(DATA, 0, 1, b"x"), encode(HEADERS, END_HEADERS | END_STREAM, 1, BLOCK):
        frames = Frames(gateway.wire())
        frames.wire.send(frames.encode_headers(1, GET) + late)
        assert frames.outcome(1) in [(kind, Code.STREAM_CLOSED) for kind in ("reset", "goaway")]


def test_a_stream_number_may_not_go_back(frames, upstream):
    frames.headers(5, GET)
    assert frames.outcome(5) == 200
    frames.headers(3, GET)
    frames.headers(7, GET)
    assert frames.outcome(3) == ("goaway", Code.PROTOCOL_ERROR)


def test_unknown_frames_and_padding_are_ignored(gateway, upstream):
    frames = Frames(gateway.wire())
    frames.send(0x42, 0xFF, 0, b"unknown")
    frames.headers(1, request("/", "POST"), 0)
    for _ in range(200):
        frames.send(DATA, 0x8, 1, b"\xffx" + bytes(255))
    frames.send(DATA, END_STREAM, 1)
    assert frames.outcome(1) == 200
    assert upstream.requests[0].body == b"x" * 200


def test_cookies_are_joined_for_http_1(frames, upstream):
    frames.headers(1, GET + [("cookie", "a=1"), ("x", "y"), ("cookie", "b=2")])
    assert frames.outcome(1) == 200
    headers = upstream.requests[0].headers
    assert (headers.all("Cookie"), headers["Host"]) == (["a=1; b=2"], "a.test")


def test_connect_is_refused(frames, upstream):
    frames.headers(1, [(":method", "CONNECT"), (":authority", f"127.0.0.1:{upstream.port}")], 0)
    assert frames.outcome(1) in (400, 405, 501)
    assert not upstream.connections


def test_header_blocks_are_bounded(gateway, upstream):
    def outcome(fields):
        frames = Frames(gateway.wire())
        frames.headers(1, GET + fields)
        return frames.outcome(1)

    assert outcome([(f"x-{index}", "x" * 6000) for index in range(10)]) == 200
    assert outcome([(f"x-{index}", "x" * 6000) for index in range(12)]) == 431
    assert outcome([("a", "1")] * 1100) == 431
    # Small on the wire, as each repeat is one byte.
    assert outcome([("a", "x" * 3000)] * 900) in (431, ("goaway", Code.ENHANCE_YOUR_CALM))
    assert len(upstream.requests) == 1


def test_an_endless_header_block_is_cut_off(frames):
    frames.send(HEADERS, 0, 1, BLOCK)
    with pytest.raises(Closed):
        wait_until(lambda: frames.wire.send(encode(CONTINUATION, 0, 1) * 5000), "a cut")


def test_an_unfinished_header_block_times_out(start):
    frames = Frames(start(timeouts={"request_head": "500ms"}).wire())
    frames.send(HEADERS, 0, 1, BLOCK)
    assert frames.outcome(1) != 200


def test_an_unfinished_header_block_times_out_behind_a_finished_stream(start):
    frames = Frames(start(timeouts={"request_head": "500ms"}).wire())
    frames.wire.send(
        encode(HEADERS, END_HEADERS | END_STREAM, 1, BLOCK) + encode(HEADERS, 0, 3, BLOCK)
    )
    assert frames.outcome(1) == 200
    assert frames.outcome(3) == ("goaway", Code.NO_ERROR)


def test_an_idle_connection_is_sent_away(start):
    frames = Frames(start(timeouts={"idle": "500ms"}).wire())
    frames.headers(1, GET)
    assert frames.outcome(1) == 200
    assert frames.outcome(3) == ("goaway", Code.NO_ERROR)
    frames.wire.read_to_close()


def test_streams_are_bounded(frames, upstream):
    assert frames.settings[frame.SettingsFrame.MAX_CONCURRENT_STREAMS] == MOST_STREAMS
    upstream.manual()
    for index in range(MOST_STREAMS):
        frames.headers(2 * index + 1, GET)
    for _ in range(MOST_STREAMS):
        upstream.next()
    frames.headers(999, GET)
    assert frames.outcome(999)[1] in (Code.REFUSED_STREAM, Code.PROTOCOL_ERROR)


def test_resets_are_bounded(start):
    gateway = start(routes=[{"path": "/", "limit": "0/s"}])
    frames = Frames(gateway.wire())
    goaway = in_background(frames.until, frame.GoAwayFrame)
    with contextlib.suppress(Closed):
        for stream in range(1, 40_000, 2):
            opening = encode(HEADERS, END_HEADERS, stream, BLOCK)
            frames.wire.send(opening + encode(RST_STREAM, 0, stream, number(Code.CANCEL)))
    assert goaway.result().last_stream_id < 39_999
    assert gateway.get().status == 429


def test_resets_that_come_after_the_request_has_begun_are_not_bounded(start):
    frames = Frames(start(routes=[{"path": "/", "limit": {"rate": "9/h", "per": "body:k"}}]).wire())
    for first in range(1, 6000, 200):
        streams = range(first, first + 200, 2)
        for stream in streams:
            frames.headers(stream, request("/", "POST"), 0)
        frames.ping()
        frames.wire.send(b"".join(encode(RST_STREAM, 0, n, number(Code.CANCEL)) for n in streams))
    frames.headers(9999, GET)
    assert frames.outcome(9999) == 200


def test_pings_that_are_never_read_do_not_pile_up(gateway, frames):
    before, sent = gateway.memory(), []

    def pour():
        while len(sent) < 4000:
            sent.append(frames.wire.send(encode(PING, 0, 0, bytes(8)) * 1000))

    in_background(pour)
    wait_until_steady(lambda: len(sent))
    assert SANITIZED or gateway.memory() - before < 4_000_000
    assert gateway.get().status == 200


def test_the_client_s_window_is_obeyed(frames):
    frames.send(SETTINGS, 0, 0, struct.pack(">HI", frame.SettingsFrame.INITIAL_WINDOW_SIZE, 2))
    frames.headers(1, GET)
    assert frames.until(frame.DataFrame).data == b"he"
    frames.send(WINDOW_UPDATE, 0, 1, number(1))
    assert frames.until(frame.DataFrame).data == b"l"
    frames.send(WINDOW_UPDATE, 0, 1, number(9))
    assert frames.until(frame.DataFrame).data == b"lo"


def test_refused_uploads_give_their_window_back(start):
    client = start(protocol=H2C, routes=[{"path": "/"}, {"path": "/no", "limit": "0/s"}]).connect()
    for _ in range(400):
        stream = client.start("POST", "/no", length=None)
        with contextlib.suppress(Closed):
            stream.send(bytes(60_000))
            stream.end()
        assert stream.read_message().status == 429
    assert client.request("POST", "/", body=bytes(1_000_000)).status == 200


@pytest.mark.parametrize("direction", ["download", "upload"])
@pytest.mark.parametrize("behind", [H1, H2C], ids=str)
def test_stalled_streams_do_not_stall_the_others(start, new_upstream, behind, direction):
    upstream = new_upstream(behind)
    client, sent = start(protocol=H2C, workers=1, **upstream.settings()).connect(), []
    upstream.manual()

    def pour(stream):
        while True:
            sent.append(stream.send(bytes(100_000)))

    for _ in range(4):
        near = client.start("POST", "/", length=None if direction == "upload" else 0)
        far = upstream.next()
        if direction == "download":
            far.respond()
        in_background(pour, near if direction == "upload" else far)
    wait_until_steady(lambda: len(sent))
    upstream.handler = lambda stream: stream.reply(body=stream.read_message().body)
    assert client.request("POST", "/", body=bytes(500_000)).body == bytes(500_000)


def test_streams_share_an_upstream_connection_and_finish_in_any_order(start, new_upstream):
    upstream = new_upstream(H2C)
    client = start(protocol=H2C, workers=1, **upstream.settings()).connect()
    upstream.manual()
    pairs = [(client.start("GET", f"/{index}"), upstream.next()) for index in range(20)]
    pairs.pop()[0].abort()
    for index, (near, far) in reversed(list(enumerate(pairs))):
        far.reply(body=far.head.target.encode())
        assert near.read_message().body == b"/%d" % index
    assert len(upstream.connections) == 1


def test_an_upstream_s_stream_limit_is_obeyed_without_queueing(start, new_upstream):
    upstream = new_upstream(H2C)
    client = start(protocol=H2C, workers=1, **upstream.settings()).connect()
    client.get()
    upstream.manual()
    # The upstream allows 100, and fails the test on one more.
    pairs = [(client.start(), upstream.next()) for _ in range(120)]
    for near, far in pairs:
        far.reply()
        assert near.read_message().status == 200


def test_a_stop_sends_goaway_and_finishes_open_streams(gateway, upstream):
    upstream.manual()
    client = gateway.connect()
    near, far = client.start(), upstream.next()
    gateway.process.terminate()
    goaway = wait_until(lambda: client.connection.goaway)
    assert goaway.error_code == Code.NO_ERROR and goaway.last_stream_id >= near.id
    far.reply(body=b"late")
    assert near.read_message().body == b"late"
    wait_until(lambda: client.connection.is_closed)
    client.close()
    gateway.wait_for_exit()


@pytest.fixture
def scripted(start):
    """A client of a gateway, and a function that accepts the gateway's next upstream connection."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(PATIENCE)
        url = f"h2c://127.0.0.1:{listener.getsockname()[1]}"
        limit = {"rate": "9/h", "align": "first-request"}
        gateway = start(
            protocol=H2C, workers=1, upstream=url, routes=[{"path": "/", "limit": limit}]
        )
        yield gateway.connect(), lambda: Frames(Wire(listener.accept()[0]), client_side=False)


def post(client):
    stream = client.start("POST", "/", length=4)
    stream.send(b"body")
    stream.end()
    return stream


def read_post(frames):
    """The number of the next stream, which has to carry post()'s body."""
    stream = frames.until(frame.HeadersFrame).stream_id
    pieces = [frames.until(frame.DataFrame)]
    while "END_STREAM" not in pieces[-1].flags:
        pieces.append(frames.until(frame.DataFrame))
    assert b"".join(piece.data for piece in pieces) == b"body"
    return stream


def test_an_upstream_s_goaway_loses_no_request(scripted):
    client, accept = scripted
    taken = post(client)
    old = accept()
    taken_id = read_post(old)
    left = post(client)
    read_post(old)
    old.send(GOAWAY, 0, 0, number(taken_id) + number(Code.NO_ERROR))

    new = accept()
    new.headers(read_post(new), [(":status", "202")])
    old.headers(taken_id, [(":status", "201")])
    assert (taken.read_message().status, left.read_message().status) == (201, 202)

    last = post(client)
    new.headers(read_post(new), [(":status", "200")])
    assert last.read_message().headers["X-RateLimit-Remaining"] == "6"


@pytest.mark.parametrize(
    "head", [[(":status", "200"), ("a", "1\r\nb: 2")], [(":status", "099")], [(":status", "000")]]
)
def test_a_malformed_reply_gives_502(scripted, head):
    client, accept = scripted
    near = client.start()
    far = accept()
    far.headers(far.until(frame.HeadersFrame).stream_id, head)
    assert near.read_head().status == 502


@pytest.mark.parametrize("protocol", [H2C, H2_TLS], ids=str)
def test_real_clients(start, upstream, protocol):
    gateway = start(
        protocol=protocol,
        routes=[{"path": "/", "limit": {"rate": "302/h", "align": "first-request"}}],
    )
    options = "-sSfk", "--http2-prior-knowledge", "-w", " %{http_version}"
    assert peers.run("curl", *options, gateway.url) == "hello 2"
    assert peers.run("nghttp", gateway.url) == "hello"
    report = peers.run("h2load", "-n1000", "-c4", "-m16", gateway.url)
    assert "300 2xx, 0 3xx, 700 4xx, 0 5xx" in report and " 0 errored" in report


@pytest.mark.parametrize("size", [100, 70_000, 2_000_000])
def test_curl_sees_the_refusal_of_an_upload(start, tmp_path, size):
    gateway = start(protocol=H2_TLS, routes=[{"path": "/", "limit": "0/s"}])
    (tmp_path / "body").write_bytes(bytes(size))
    options = "-sSk", "-o/dev/null", "-w%{http_code} %{http_version}", "-T", tmp_path / "body"
    assert [peers.run("curl", *options, gateway.url) for _ in range(3)] == ["429 2"] * 3


def test_a_refused_stream_that_is_never_ended_is_reset(start):
    frames = Frames(start(routes=[{"path": "/", "limit": "0/s"}]).wire())
    frames.headers(1, request("/", "POST"), 0)
    assert frames.outcome(1) == 429
    assert frames.outcome(1) == ("reset", Code.NO_ERROR)


def test_a_stream_that_the_upstream_resets_costs_no_connection(scripted):
    client, accept = scripted
    near = client.start()
    far = accept()
    far.send(RST_STREAM, 0, far.until(frame.HeadersFrame).stream_id, number(Code.INTERNAL_ERROR))
    far.headers(far.until(frame.HeadersFrame).stream_id, [(":status", "200")])
    assert near.read_message().status == 200


def test_a_large_upload_that_the_upstream_refuses_unread_is_sent_again(scripted):
    client, accept = scripted
    near = client.start("POST", "/", length=10_000_000)
    far = accept()
    far.send(RST_STREAM, 0, far.until(frame.HeadersFrame).stream_id, number(Code.REFUSED_STREAM))
    far.headers(far.until(frame.HeadersFrame).stream_id, [(":status", "403")])
    assert near.read_head().status == 403


def test_a_silent_upstream_connection_is_replaced(start):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(PATIENCE)
        url = f"h2c://127.0.0.1:{listener.getsockname()[1]}"
        client = start(workers=1, upstream=url, timeouts={"response_head": "1s"}).connect()
        assert client.get().status == 504
        silent = listener.accept()[0]
        near = client.start()
        far = Frames(Wire(listener.accept()[0]), client_side=False)
        far.headers(far.until(frame.HeadersFrame).stream_id, [(":status", "200")])
        assert near.read_message().status == 200
        silent.close()


def test_interim_replies_are_bounded(scripted):
    client, accept = scripted
    client.start()
    far = accept()
    stream = far.until(frame.HeadersFrame).stream_id
    for _ in range(101):
        far.headers(stream, [(":status", "103")], 0)
    assert far.until(frame.RstStreamFrame).stream_id == stream
