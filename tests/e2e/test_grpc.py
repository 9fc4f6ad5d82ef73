"""A real gRPC client and server, either side of the gateway."""

import concurrent.futures
import queue
import threading

import grpc
import pytest
from harness import H2_TLS, H2C, PATIENCE
from harness.certificates import authority, site

ROUTES = [
    {"path": "/"},
    {"path": "/test.Limited", "limit": {"rate": "1/h", "align": "first-request"}},
]


class Service:
    def __init__(self):
        self.ended = threading.Event()

    def echo(self, message, context):
        context.set_trailing_metadata(
            [item for item in context.invocation_metadata() if item.key == "note-bin"]
        )
        return message

    def fail(self, message, context):
        context.abort(grpc.StatusCode.NOT_FOUND, "no such thing: 100%")

    def split(self, message, context):
        yield from message.split()

    def join(self, messages, context):
        return b" ".join(messages)

    def chat(self, messages, context):
        context.add_callback(self.ended.set)
        for message in messages:
            yield message.upper()

    def handlers(self):
        methods = {
            "Echo": grpc.unary_unary_rpc_method_handler(self.echo),
            "Fail": grpc.unary_unary_rpc_method_handler(self.fail),
            "Split": grpc.unary_stream_rpc_method_handler(self.split),
            "Join": grpc.stream_unary_rpc_method_handler(self.join),
            "Chat": grpc.stream_stream_rpc_method_handler(self.chat),
        }
        return [
            grpc.method_handlers_generic_handler(f"test.{name}", methods)
            for name in ("Open", "Limited")
        ]


@pytest.fixture
def service():
    return Service()


@pytest.fixture
def server(service):
    server = grpc.server(concurrent.futures.ThreadPoolExecutor(4), service.handlers())
    yield server
    server.stop(0).wait()


@pytest.fixture(params=[H2C, H2_TLS], ids=str)
def channel(request, start, server):
    protocol, options = request.param, [("grpc.enable_http_proxy", 0)]
    if protocol.tls:
        pair = site().key.read_bytes(), site().cert.read_bytes()
        port = server.add_secure_port("127.0.0.1:0", grpc.ssl_server_credentials([pair]))
    else:
        port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    entry = {"servers": [f"{protocol.upstream_scheme}://127.0.0.1:{port}"]}
    entry |= {"tls": {"ca": authority().cert}} if protocol.tls else {}
    gateway = start(protocol=protocol, routes=ROUTES, upstreams={"api": entry}, upstream="api")
    target = f"ipv4:127.0.0.1:{gateway.port}"
    if protocol.tls:
        credentials = grpc.ssl_channel_credentials(authority().cert.read_bytes())
        channel = grpc.secure_channel(target, credentials, options)
    else:
        channel = grpc.insecure_channel(target, options)
    with channel:
        yield channel


def failure(channel, method):
    with pytest.raises(grpc.RpcError) as caught:
        channel.unary_unary(method)(b"", PATIENCE)
    return caught.value


def test_unary_calls_with_metadata_and_errors(channel):
    message, note = bytes(range(256)) * 8000, ("note-bin", b"\0\xff")
    reply, call = channel.unary_unary("/test.Open/Echo").with_call(message, PATIENCE, [note])
    assert reply == message and note in call.trailing_metadata()
    error = failure(channel, "/test.Open/Fail")
    assert (error.code(), error.details()) == (grpc.StatusCode.NOT_FOUND, "no such thing: 100%")


def test_streams_in_either_direction(channel):
    words = [b"%d" % number for number in range(300)]
    sentence = channel.stream_unary("/test.Open/Join")(iter(words), PATIENCE)
    assert list(channel.unary_stream("/test.Open/Split")(sentence, PATIENCE)) == words


def test_a_conversation_and_its_cancellation(channel, service):
    said = queue.Queue()
    call = channel.stream_stream("/test.Open/Chat")(iter(said.get, None), PATIENCE)
    for word in b"one", b"two":
        said.put(word)
        assert next(call) == word.upper()
    call.cancel()
    assert service.ended.wait(PATIENCE / 2)
    said.put(None)


def test_a_refusal_is_resource_exhausted_with_the_wait(channel):
    assert channel.unary_unary("/test.Limited/Echo")(b"a", PATIENCE) == b"a"
    error = failure(channel, "/test.Limited/Echo")
    assert error.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
    assert 3_500_000 < int(dict(error.trailing_metadata())["grpc-retry-pushback-ms"]) <= 3_600_000


def test_a_server_that_is_down_is_unavailable(channel, server):
    server.stop(0).wait()
    assert failure(channel, "/test.Open/Echo").code() == grpc.StatusCode.UNAVAILABLE


def test_thousands_of_cancelled_calls_share_one_connection(channel):
    states = []
    channel.subscribe(states.append)
    for _ in range(1600):
        said = queue.Queue()
        said.put(b"one")
        call = channel.stream_stream("/test.Open/Chat")(iter(said.get, None), PATIENCE)
        assert next(call) == b"ONE"
        call.cancel()
        said.put(None)
    assert states[states.index(grpc.ChannelConnectivity.READY) :] == [states[-1]]


@pytest.mark.parametrize("sent", [b"", b"\0\0\0\0\x09half"], ids=["between messages", "in one"])
def test_an_upstream_that_dies_in_a_call_is_unavailable(start, new_upstream, sent):
    upstream = new_upstream(H2C)
    upstream.manual()
    target = f"ipv4:127.0.0.1:{start(**upstream.settings()).port}"
    with grpc.insecure_channel(target, [("grpc.enable_http_proxy", 0)]) as channel:
        call = channel.unary_stream("/test.Open/Split")(b"", PATIENCE)
        far = upstream.next()
        far.respond(200, {"Content-Type": "application/grpc"})
        far.send(b"\0\0\0\0\x03one" + sent)
        assert next(call) == b"one"
        far.connection.close()
        with pytest.raises(grpc.RpcError) as caught:
            next(call)
    assert caught.value.code() == grpc.StatusCode.UNAVAILABLE
