"""A caller that leaves takes up no place in a queue, and frees no slot that is still in use."""

import random
import time

import pytest
from harness import H1, H1_TLS, H2C, PROTOCOLS, in_background, let_time_pass, wait_until
from harness.admin import Admin

GET = "GET /queue HTTP/1.1\r\nHost: a\r\n\r\n"
QUEUE = """
    admin: 127.0.0.1:0
    routes:
      - path: /queue
        limits: [{name: slots, concurrency: 1, max_wait: 1min}, {name: calls, rate: 999/month}]
      - path: /
"""
ABANDONED = 'penstock_requests_total{route="/queue",outcome="abandoned"}'
LIMITED = 'penstock_requests_total{route="/queue",outcome="limited"}'


def wait_until_out_of_queue(gateway, count):
    def ended():
        metrics = Admin(gateway).metrics()
        return metrics.get(ABANDONED, 0) + metrics[LIMITED]

    wait_until(lambda: ended() == count, "the callers that left to be out of the queue")
    connections = "penstock_connections"
    wait_until(lambda: Admin(gateway).metrics()[connections] == 1, "their connections to close")


@pytest.fixture(params=[False, True], ids=["alone", "with a store"])
def queue(request, start, redis, upstream):
    """A gateway whose one slot is taken, and the request that has it."""
    store = {"store": {"url": redis.url, "timeout": "20s"}} if request.param else {}
    gateway = start(QUEUE, max_connections=50, **store)
    upstream.manual()
    first = gateway.connect().start("GET", "/queue"), upstream.next()
    upstream.handler = upstream.record
    return gateway, *first


@pytest.mark.parametrize(
    "sent",
    [
        GET,
        GET + GET[:9],
        GET + "G" * 2_000_000,
        GET[:-2] + "Content-Length: 2000000\r\n\r\n" + "x" * 2_000_000,
    ],
    ids=["plain", "pipelined", "long pipeline", "with a body"],
)
def test_callers_that_have_closed_are_neither_kept_nor_forwarded(queue, upstream, sent):
    gateway, near, far = queue
    for count in range(1, 81):
        wire = gateway.wire()
        wire.send(sent)
        wire.close()
        if count % 20 == 0:
            wait_until_out_of_queue(gateway, count)
    assert gateway.get().status == 200
    far.reply()
    assert near.read_message().status == gateway.get("/queue").status == 200
    assert [each.target for each in upstream.requests] == ["/", "/queue"]
    assert Admin(gateway).usage("calls")["used"] == 2


def test_a_half_closed_caller_is_refused_in_place_of_waiting_or_served_at_once(queue):
    gateway, near, far = queue

    def ask():
        with gateway.frozen():
            wire = gateway.wire()
            wire.send(GET)
            wire.half_close()
        return wire.read_response()

    assert ask().json()["violated-policies"] == ["slots"]
    far.reply()
    near.read_message()
    wait_until(lambda: Admin(gateway).usage("slots")["used"] == 0)
    assert ask().status == 200


@pytest.mark.parametrize("protocol", [H1, H1_TLS], ids=str)
def test_what_is_read_ahead_of_a_waiter_arrives_whole_and_in_order(start, upstream, protocol):
    gateway = start(QUEUE, protocol=protocol)
    upstream.manual()
    gateway.connect().start("GET", "/queue")
    first = upstream.next()
    upstream.handler = upstream.record
    body = random.Random(1).randbytes(12_000_000)
    head = f"PUT /queue HTTP/1.1\r\nHost: a\r\nContent-Length: {len(body)}\r\n\r\n"
    wire = gateway.connect().connection
    # More than the kernel would take of it.
    wire.send(head.encode() + body[:8_000_000])
    rest = in_background(wire.send, body[8_000_000:] + GET.encode())
    first.reply()
    assert wire.read_response().status == wire.read_response().status == 200
    rest.result()
    assert [request.body for request in upstream.requests] == [body, b""]


def slots(start, upstream, protocol, **settings):
    upstream.manual()
    routes = [{"path": "/", "limit": {"concurrency": 5}}]
    gateway = start(
        routes=routes, protocol=protocol, admin="127.0.0.1:0", **upstream.settings(), **settings
    )
    admin = Admin(gateway)

    def used():
        gateway.protocol = H1
        count = admin.usage("/")["used"]
        gateway.protocol = protocol
        return count

    return gateway, used


@pytest.mark.parametrize("server", [H1, H1_TLS], ids=str)
@pytest.mark.parametrize("client", PROTOCOLS, ids=str)
def test_a_slot_is_kept_until_the_upstream_answers_or_closes(start, new_upstream, client, server):
    upstream = new_upstream(server)
    gateway, used = slots(start, upstream, client)
    working = []
    for length in 0, 0, 0, 0, 9:
        near = gateway.connect().start("PUT", "/", length=length)
        working.append(upstream.next())
        near.abort()
        working[-1].wait_for_abort()
    assert gateway.get().status == 429

    working[0].connection.close()
    wait_until(lambda: used() == 4)
    # After the peer's close_notify, Python's TLS writes no more.
    working[1].connection.close() if server.tls else working[1].reply()
    wait_until(lambda: used() == 3)
    assert len(upstream.connections) == 5 and "warning" not in gateway.log


def test_a_slot_is_kept_no_longer_than_response_head(start, upstream):
    gateway, used = slots(start, upstream, H1, timeouts={"response_head": "1s"})
    near = gateway.connect().start()
    upstream.next()
    near.abort()
    wait_until(lambda: used() == 0)


def test_an_http2_upstream_s_slot_is_kept_for_as_long_as_requests_take(start, new_upstream):
    upstream = new_upstream(H2C)
    gateway, used = slots(start, upstream, H2C)
    client = gateway.connect()
    slow_upload, uploaded = client.start("PUT", "/", length=1), upstream.next()
    near, far = client.start(), upstream.next()
    let_time_pass(1.5, "the upstream works for longer than is assumed of a route with no answers")
    far.reply()
    near.read_message()

    # The time runs from when the upstream had all that it needs to start.
    began = time.monotonic()
    slow_upload.send(b"x")
    slow_upload.abort()
    uploaded.wait_for_abort()
    wait_until(lambda: used() == 0)
    assert time.monotonic() - began >= 1.5


@pytest.mark.parametrize("server", [H1, H2C], ids=str)
def test_a_stream_that_was_under_way_frees_its_slot_at_once(start, new_upstream, server):
    upstream = new_upstream(server)
    gateway, used = slots(start, upstream, H2C)
    near, far = gateway.connect().start(), upstream.next()
    far.respond()
    near.read_head()
    near.abort()
    far.wait_for_abort()
    assert used() == 0
