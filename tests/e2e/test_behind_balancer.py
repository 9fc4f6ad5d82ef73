"""The PROXY protocol, dual stack, the delay before a stop, and behaviour under load."""

import signal
import socket
import struct
import threading
import time
from pathlib import Path

import pytest
from harness import H1, H2_TLS, H2C, PROTOCOLS, Client, Wire, peers
from harness import in_background, in_parallel, wait_until
from harness.certificates import site
from harness.sockets import wait_until_read

GET = b"GET / HTTP/1.1\r\nHost: a\r\n\r\n"
V1 = b"PROXY TCP4 192.0.2.1 192.0.2.2 1000 80\r\n"
PROXIED = {"address": "127.0.0.1:0", "proxy_protocol": True}
TRUSTED = ["127.0.0.1/32"]

HAPROXY = """
global
  maxconn 100
defaults
  mode tcp
  timeout connect 30s
  timeout client 30s
  timeout server 30s
listen front
  bind 127.0.0.1:{front}
  server gateway 127.0.0.1:{back} {option}
"""


def v2(command, family, payload):
    return (
        b"\r\n\r\n\0\r\nQUIT\n"
        + struct.pack(">BBH", 0x20 | command, family, len(payload))
        + payload
    )


def addresses(family, source):
    return socket.inet_pton(family, source) * 2 + struct.pack(">HH", 1000, 80)


V2 = v2(1, 0x11, addresses(socket.AF_INET, "192.0.2.1"))
# Each header, and the caller that it names.
HEADERS = {
    V1: "192.0.2.1",
    b"PROXY TCP6 2001:db8::1 2001:db8::2 1000 80\r\n": "2001:db8::1",
    b"PROXY UNKNOWN\r\n": "127.0.0.1",
    V2: "192.0.2.1",
    v2(1, 0x21, addresses(socket.AF_INET6, "2001:db8::1")): "2001:db8::1",
    v2(1, 0x21, addresses(socket.AF_INET6, "::ffff:192.0.2.1")): "192.0.2.1",
    v2(
        1, 0x11, addresses(socket.AF_INET, "192.0.2.3") + b"\x04\x03\xe8" + bytes(1000)
    ): "192.0.2.3",
    v2(0, 0, b""): "127.0.0.1",
}
BAD_HEADERS = [
    b"",
    b"PROXY TCP4 192.0.2.999 192.0.2.2 1000 80\r\n",
    b"PROXY TCP4 192.0.2.1\r\n",
    b"PROXY TCP4 " + b"1" * 200,
    v2(1, 0x11, b"short"),
    v2(7, 0x11, addresses(socket.AF_INET, "192.0.2.1")),
]


def caller(upstream):
    return upstream.requests[-1].headers["X-Forwarded-For"].split(", ")[0]


def test_proxy_headers_name_the_caller(start, upstream):
    gateway = start(listen=PROXIED, trusted_proxies=TRUSTED)
    for header, expected in HEADERS.items():
        assert gateway.wire().exchange(header + GET).status == 200
        assert caller(upstream) == expected


@pytest.mark.parametrize("header", [V1, V2], ids=["v1", "v2"])
def test_a_proxy_header_may_be_split_anywhere(start, upstream, header):
    gateway = start(listen=PROXIED, trusted_proxies=TRUSTED)
    for split in range(1, len(header) + 1):
        wire = gateway.wire()
        wire.send(header[:split])
        wait_until_read(wire)
        assert wire.exchange(header[split:] + GET).status == 200
        assert caller(upstream) == "192.0.2.1"


def test_a_missing_or_bad_proxy_header_closes_the_connection(start, upstream):
    gateway = start(listen=PROXIED, trusted_proxies=TRUSTED)
    for header in BAD_HEADERS:
        wire = gateway.wire()
        wire.send(header + GET)
        assert wire.read_to_close()[:12] in (b"", b"HTTP/1.1 400"), header
    assert not upstream.connections


def test_an_untrusted_peer_s_proxy_header_is_not_believed(start, upstream):
    gateway = start(listen=PROXIED, trusted_proxies=TRUSTED)
    assert gateway.wire(source="127.0.0.2").exchange(V1 + GET).status == 200
    assert upstream.requests[0].headers["X-Forwarded-For"] == "127.0.0.2"


def test_the_caller_behind_a_trusted_proxy_is_not_trusted(start, upstream):
    gateway = start(listen=PROXIED, trusted_proxies=TRUSTED)
    gateway.wire().exchange(V1 + GET[:-2] + b"X-Forwarded-For: 192.0.2.9\r\n\r\n")
    assert caller(upstream) == "192.0.2.1"


@pytest.mark.parametrize("option", ["send-proxy", "send-proxy-v2"])
@pytest.mark.parametrize("protocol", [H1, H2C, H2_TLS], ids=str)
def test_callers_behind_haproxy_are_counted_apart(start, tmp_path, unused_port, protocol, option):
    listen = PROXIED | ({"tls": site().files} if protocol.tls else {})
    routes = [{"path": "/", "limit": {"rate": "1/h", "align": "first-request", "per": "ip"}}]
    gateway = start(protocol=protocol, listen=listen, trusted_proxies=TRUSTED, routes=routes)
    config = tmp_path / "haproxy.cfg"
    config.write_text(HAPROXY.format(front=unused_port, back=gateway.port, option=option))
    with peers.serving(unused_port, "haproxy", "-db", "-f", config):
        sources = "127.0.0.2", "127.0.0.3", "127.0.0.2"
        statuses = [gateway.connect(source, unused_port).get().status for source in sources]
    assert statuses == [200, 200, 429]


def has_ipv6():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        return False
    return True


needs_ipv6 = pytest.mark.skipif(not has_ipv6(), reason="loopback has no IPv6 address here")


def test_a_bare_port_reports_ipv4_callers_as_ipv4(start, upstream):
    routes = [{"path": "/", "limit": "0/s", "exempt": ["127.0.0.2/32"]}]
    gateway = start(listen=":0", routes=routes)
    assert (gateway.get().status, gateway.get(source="127.0.0.2").status) == (429, 200)
    assert caller(upstream) == "127.0.0.2"


@needs_ipv6
@pytest.mark.parametrize("listen", [":0", "[::1]:0"])
def test_ipv6_on_both_sides(start, new_upstream, listen):
    upstream = new_upstream(host="::1")
    gateway = start(listen=listen, upstream=upstream.url)
    client = Client(Wire(socket.create_connection(("::1", gateway.port))))
    assert client.get("/", {"Host": "[::1]:8080"}).status == 200
    assert caller(upstream) == "::1"


def test_shutdown_delay_keeps_serving_newcomers(start):
    gateway = start(timeouts={"shutdown_delay": "2s"})
    began = time.monotonic()
    gateway.process.terminate()
    gateway.wait_for_log("stopping")
    assert gateway.get().status == 200
    gateway.wait_for_exit()
    assert time.monotonic() - began >= 1.9


def watched_sockets(gateway):
    """How many descriptors each of the gateway's event loops is watching."""
    files = Path(f"/proc/{gateway.process.pid}/fdinfo").iterdir()
    return [count for file in files if (count := file.read_text().count("tfd:"))]


def test_connections_spread_evenly_over_workers(start):
    gateway = start(workers=4, routes=[{"path": "/", "limit": "0/s"}])
    for client in [gateway.connect() for _ in range(80)]:
        client.get()
    busiest = sorted(watched_sockets(gateway))[-4:]
    assert busiest[0] >= 18, busiest


@pytest.mark.parametrize("protocol", PROTOCOLS, ids=str)
def test_twenty_reloads_under_load_cut_no_connection(start, new_upstream, cleanup, protocol):
    servers = [new_upstream(protocol), new_upstream(protocol)]
    gateway = start(protocol=protocol, **servers[0].settings())
    statuses, done = [], threading.Event()
    cleanup.callback(done.set)

    def call(_):
        client = gateway.connect()
        while not done.is_set():
            statuses.append(client.request("POST", "/", body=b"once").status)

    load = in_background(in_parallel, 4, call)
    for turn in range(20):
        since, served = len(gateway.log), len(statuses)
        gateway.save(routes=[{"path": "/"}, {"path": f"/{turn}"}], **servers[turn % 2].settings())
        gateway.process.send_signal(signal.SIGHUP)
        gateway.wait_for_log("reloaded", since)
        wait_until(lambda: len(statuses) > served + 8 or load.done())
    done.set()
    load.result()
    assert set(statuses) == {200}
    assert sum(len(server.requests) for server in servers) == len(statuses)


@pytest.mark.parametrize("flood", [["--h1", "-m200"], ["-m100"]], ids=["pipelined", "h2"])
def test_a_flood_of_refusals_does_not_starve_another_route(start, flood):
    gateway = start(workers=1, routes=[{"path": "/"}, {"path": "/closed", "limit": "0/s"}])
    quiet = gateway.descriptors()
    with peers.running("h2load", "-c8", "-D60", *flood, f"{gateway.url}/closed") as h2load:
        wait_until(lambda: gateway.descriptors() >= quiet + 8, "the flood")
        assert gateway.statuses(3) == [200] * 3
        assert h2load.poll() is None


@pytest.mark.parametrize("protocol", [H1, H2_TLS], ids=str)
def test_at_the_bound_idle_connections_go_and_active_ones_stay(start, upstream, protocol):
    gateway = start(protocol=protocol, max_connections=8)
    upstream.manual()
    active = [(gateway.connect().start(), upstream.next()) for _ in range(4)]
    upstream.handler = upstream.record
    assert {gateway.connect().get().status for _ in range(30)} == {200}
    for near, far in active:
        far.reply()
        assert near.read_message().status == 200
