"""Several servers: balancing, failover, health checks, Unix sockets and names."""

import contextlib
import os
import threading

import pytest
from harness import H1, H2C, in_background, in_parallel, let_time_pass, peers, wait_until

NODE_SERVER = """
const port = process.argv[1];
require("http").createServer((request, reply) => reply.end(port)).listen(port, "127.0.0.1");
"""


def group(*urls, **more):
    return {"upstreams": {"api": {"servers": list(urls)} | more}, "upstream": "api"}


def url_of(port):
    return f"http://127.0.0.1:{port}"


def test_equal_servers_share_the_requests(start, new_upstream):
    servers = [new_upstream() for _ in range(3)]
    client = start(upstream=[server.url for server in servers]).connect()
    assert {client.get().status for _ in range(90)} == {200}
    assert all(len(server.requests) >= 10 for server in servers)


def test_the_least_loaded_server_comes_first(start, new_upstream):
    busy, free = new_upstream(), new_upstream()
    client = (gateway := start(workers=1, **group(busy.url, free.url))).connect()
    held = []
    busy.handler = held.append

    def occupy():
        served = len(free.requests)
        gateway.connect().start()
        wait_until(lambda: held or len(free.requests) > served)
        return held

    wait_until(occupy)
    assert {client.get().status for _ in range(20)} == {200}
    assert len(held) == 1


@pytest.mark.parametrize("protocol", [H1, H2C], ids=str)
def test_a_failed_connect_moves_on_uncharged(start, new_upstream, unused_port, protocol):
    alive = new_upstream(protocol)
    routes = [{"path": "/", "limit": {"rate": "10/h", "align": "first-request"}}]
    dead = f"{protocol.upstream_scheme}://127.0.0.1:{unused_port}"
    gateway, body = start(routes=routes, **group(dead, alive.url)), os.urandom(200_000)
    assert [gateway.request("POST", "/", body=body).status for _ in range(11)] == [200] * 10 + [429]
    assert [each.body for each in alive.requests] == [body] * 10


def test_a_failing_server_comes_back(start, upstream, new_upstream, unused_port):
    client = start(**group(url_of(unused_port), upstream.url)).connect()
    assert {client.get().status for _ in range(10)} == {200}
    revived = new_upstream(port=unused_port)
    wait_until(lambda: client.get().status == 200 and revived.requests, "the server's return")


def test_a_lone_server_is_tried_again_at_once(start, new_upstream, unused_port):
    client = start(upstream=url_of(unused_port)).connect()
    assert {client.get().status for _ in range(10)} == {502}
    new_upstream(port=unused_port)
    assert client.get().status == 200


class Checked:
    """A server whose /healthz says what the test wants."""

    def __init__(self, server):
        self.server, self.health, self.checks = server, 200, 0
        server.handler = self.handle

    def handle(self, stream):
        if stream.head.target != "/healthz":
            return self.server.record(stream)
        self.checks += 1
        if self.health is None:
            return stream.wait_for_abort()
        stream.reply(self.health)

    def gets_traffic(self, client):
        before = len(self.server.requests)
        assert {client.get().status for _ in range(20)} == {200}
        return len(self.server.requests) > before


@pytest.mark.parametrize("protocol, sickness", [(H1, 500), (H1, None), (H2C, 503)], ids=str)
def test_health_checks_take_a_server_out_and_put_it_back(start, new_upstream, protocol, sickness):
    sick, well = Checked(new_upstream(protocol)), Checked(new_upstream(protocol))
    check = {"path": "/healthz", "interval": "100ms", "timeout": "500ms"}
    gateway = start(**group(sick.server.url, well.server.url, health_check=check))
    client = gateway.connect()
    sick.health = sickness
    wait_until(lambda: not sick.gets_traffic(client), "the server to be set aside")
    gateway.wait_for_log(f"warn.*127.0.0.1:{sick.server.port}")
    sick.health = 200
    wait_until(lambda: sick.gets_traffic(client), "the server's return")


def test_a_path_alone_is_a_health_check(start, upstream):
    checked = Checked(upstream)
    gateway = start(**group(upstream.url, health_check="/healthz"))
    assert gateway.get().status == 200
    wait_until(lambda: checked.checks)


def test_killing_one_of_two_servers_under_load_fails_no_get(start, cleanup):
    ports = [cleanup.enter_context(peers.reserved_port()) for _ in range(2)]
    nodes = [
        cleanup.enter_context(peers.serving(port, "node", "-e", NODE_SERVER, port))
        for port in ports
    ]
    gateway, replies, done = start(upstream=list(map(url_of, ports))), [], threading.Event()
    cleanup.callback(done.set)

    def call(_):
        client = gateway.connect()
        while not done.is_set():
            replies.append(client.get())

    load = in_background(in_parallel, 16, call)
    wait_until(lambda: len({reply.body for reply in replies[:]}) > 1 and len(replies) > 300)
    nodes[0].kill()
    nodes[0].wait()
    before = len(replies)
    wait_until(lambda: len(replies) > before + 500 or load.done())
    done.set()
    load.result()
    assert {reply.status for reply in replies} == {200}


def test_a_unix_socket(start, new_upstream, tmp_path_factory):
    path = tmp_path_factory.mktemp("unix") / "api.sock"
    gateway = start(upstream=f"unix:{path}")
    assert gateway.get().status == 502
    gateway.wait_for_log("warn.*api.sock")
    server = new_upstream(path=path)
    assert gateway.request("PUT", "/x", body=bytes(500_000)).status == 200
    assert server.requests[0].body == bytes(500_000)


def test_an_upstream_may_set_its_host(start, upstream):
    start(**upstream.settings(host="inner.test")).get()
    headers = upstream.requests[0].headers
    assert (headers["Host"], headers["X-Forwarded-Host"]) == ("inner.test", "gateway.test")


@pytest.fixture
def hosts(tmp_path):
    """A hosts file, and a command that runs a program with it as the only source of names."""
    file, switch = tmp_path / "hosts", tmp_path / "nsswitch.conf"
    file.write_text("")
    switch.write_text("hosts: files\n")
    mounts = f'mount --bind "{file}" /etc/hosts && mount --bind "{switch}" /etc/nsswitch.conf'
    wrapper = ["unshare", "--map-root-user", "--mount", "sh", "-c", f'{mounts} && exec "$@"', "sh"]
    with contextlib.suppress(AssertionError):
        peers.run(*wrapper, "true")
        return file, wrapper
    pytest.skip("this system allows no private mount namespace")


def test_traffic_follows_a_name_that_moves(start, new_upstream, hosts):
    (file, wrapper), old = hosts, new_upstream()
    new = new_upstream(host="127.0.0.2", port=old.port)
    file.write_text("127.0.0.1 api.test\n")
    client = start(wrapper=wrapper, upstream=f"http://api.test:{old.port}").connect()
    assert client.get().status == 200
    file.write_text("127.0.0.2 api.test\n")
    wait_until(lambda: client.get().status == 200 and new.requests, "the new address")


def test_a_name_is_followed_after_a_spell_without_connections(start, new_upstream, hosts):
    (file, wrapper), old = hosts, new_upstream()
    new = new_upstream(host="127.0.0.2", port=old.port)
    file.write_text("127.0.0.1 api.test\n")
    client = start(wrapper=wrapper, workers=1, upstream=f"http://api.test:{old.port}").connect()
    assert client.get().status == 200
    old.connections[0].close()
    let_time_pass(4.5, "the next lookup falls due with nothing to serve, which shows nowhere")
    assert client.get().status == 200
    file.write_text("127.0.0.2 api.test\n")
    wait_until(lambda: client.get().status == 200 and new.requests, "the new address")


def test_a_name_that_does_not_resolve_fails_only_its_route(start, upstream, hosts):
    file, wrapper = hosts
    routes = [{"path": "/"}, {"path": "/named", "upstream": f"http://api.test:{upstream.port}"}]
    gateway = start(wrapper=wrapper, routes=routes)
    assert (gateway.get("/named").status, gateway.get("/").status) == (502, 200)
    gateway.wait_for_log("warn.*api.test")
    file.write_text("127.0.0.1 api.test\n")
    wait_until(lambda: gateway.get("/named").status == 200, "the name to resolve")


def test_each_address_of_a_name_is_tried(start, upstream, hosts):
    file, wrapper = hosts
    file.write_text("::1 api.test\n127.0.0.1 api.test\n")
    assert (
        start(wrapper=wrapper, upstream=f"http://api.test:{upstream.port}").statuses(4) == [200] * 4
    )


def test_a_server_that_hangs_is_set_aside(start, upstream, new_upstream):
    hung = new_upstream()
    hung.manual()
    gateway = start(workers=1, timeouts={"response_head": "500ms"}, **group(upstream.url, hung.url))
    assert gateway.statuses(4).count(504) == 2
    gateway.wait_for_log(f"{hung.url} is set aside")
    assert gateway.statuses(2) == [200, 200]
