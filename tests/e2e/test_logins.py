"""Credentials that log in a connection: no other caller is ever served on it."""

import pytest
from harness import H1, PROTOCOLS, in_parallel, wait_until

UPGRADE = {"Connection": "Upgrade", "Upgrade": "websocket"}
CREDENTIALS = [
    [("Authorization", "NTLM TlRMTVNTUAAD")],
    [("authorization", "negotiate YIIFyQ==")],
    [("Authorization", "Kerberos YIIFyQ==")],
    [("Authorization", "Basic YTpi, NTLM TlRMTVNTUAAD")],
    [("Authorization", "Basic YTpi"), ("Authorization", "NTLM\tTlRMTVNTUAAD")],
]


def remember_logins(stream):
    """Serves whoever last logged in on the connection, as IIS does."""
    request = stream.read_message()
    if "Authorization" in request.headers:
        stream.connection.user = request.target[1:]
    stream.reply(body=getattr(stream.connection, "user", "nobody").encode())


@pytest.fixture(params=PROTOCOLS, ids=str)
def origin(request, new_upstream):
    server = new_upstream(request.param)
    server.handler = remember_logins
    return server


@pytest.fixture
def gateway(start, origin):
    return start(workers=1, **origin.settings())


def test_the_next_caller_is_not_served_as_the_one_who_logged_in(gateway):
    for headers in CREDENTIALS:
        client = gateway.connect()
        assert client.get("/").body == b"nobody"
        assert client.get("/ann", headers).body == b"ann"
        assert gateway.get("/").body == b"nobody"
        # A balancer in front may send anybody's request on the same connection.
        assert client.get("/").body == b"nobody"
    gateway.wait_for_log("NTLM and Negotiate .* not supported")
    assert gateway.log.count("NTLM") == 1


def test_logins_at_the_same_time_have_a_connection_each_which_is_then_closed(gateway, origin):
    origin.manual()
    clients = in_parallel(20, lambda _: gateway.connect())
    calls = [
        client.start("GET", "/", CREDENTIALS[0] if index % 2 else ())
        for index, client in enumerate(clients)
    ]
    streams = [origin.next() for _ in calls]
    logins = [stream.connection for stream in streams if "Authorization" in stream.head.headers]
    others = {stream.connection for stream in streams} - set(logins)
    assert len(set(logins)) == 10
    assert sum(stream.connection in others for stream in streams) == 10
    for stream in streams:
        stream.reply()
    assert {call.read_message().status for call in calls} == {200}
    wait_until(lambda: all(login.socket.fileno() < 0 for login in logins), "the closes")


@pytest.mark.parametrize("origin", [H1], indirect=True, ids=str)
def test_nor_is_the_connection_of_a_refused_upgrade_kept(gateway):
    assert gateway.get("/ann", [*UPGRADE.items(), *CREDENTIALS[0]]).body == b"ann"
    assert gateway.get("/", UPGRADE).body == b"nobody"


def test_other_credentials_keep_their_connection(gateway, origin):
    for value in "Basic YTpi", "Bearer a.b.c", 'Digest username="ann", realm="ntlm"':
        assert gateway.get("/", {"Authorization": value}).status == 200
    assert len(origin.connections) == 1


def test_credentials_do_not_pass_as_a_trailer(start, upstream):
    stream = start().connect().start("POST", "/", length=None)
    stream.send(b"a")
    stream.end([*CREDENTIALS[0], ("X-Sum", "1")])
    assert stream.read_message().status == 200
    assert upstream.requests[0].trailers == [("X-Sum", "1")]
