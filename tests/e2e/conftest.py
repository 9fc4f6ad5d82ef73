"""Fixtures. Run the suite with: PENSTOCK=build/debug/penstock python3 -m pytest tests/e2e"""

import contextlib
import itertools
import resource

import pytest

pytest.register_assert_rewrite("harness")

from harness import H1, Gateway, Upstream, peers
from harness.redis import Redis


@pytest.fixture
def cleanup():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def many_files():
    """Lets the test open as many files as the system allows."""
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


@pytest.fixture
def new_upstream(cleanup):
    def make(protocol=H1, **options):
        return cleanup.enter_context(contextlib.closing(Upstream(protocol, **options)))

    return make


@pytest.fixture
def unused_port(cleanup):
    return cleanup.enter_context(peers.reserved_port())


@pytest.fixture
def upstream(new_upstream):
    return new_upstream()


@pytest.fixture
def new_gateway(tmp_path, cleanup, upstream):
    """Makes a Gateway that is not started yet. The test fails if it does not stop cleanly."""
    numbers = itertools.count()

    def make():
        gateway = Gateway(
            tmp_path / f"gateway-{next(numbers)}",
            listen="127.0.0.1:0",
            upstream=upstream.url,
            workers=2,
            routes=[{"path": "/"}],
        )
        cleanup.callback(lambda: gateway.port and print(gateway.log))
        cleanup.callback(gateway.stop)
        return gateway

    return make


@pytest.fixture
def start(new_gateway):
    """Starts a gateway on a config; by default it has one unlimited route to `upstream`."""

    def run(text="", env=None, protocol=H1, wrapper=(), **settings):
        gateway = new_gateway()
        gateway.protocol = protocol
        gateway.defaults |= {"listen": protocol.listener} | settings
        gateway.save(text)
        return gateway.start(env=env, wrapper=wrapper)

    return run


@pytest.fixture
def gateway(start):
    return start()


@pytest.fixture
def new_redis(tmp_path, cleanup):
    numbers = itertools.count()

    def make(*options, **settings):
        return Redis(tmp_path / f"redis-{next(numbers)}", cleanup, *options, **settings)

    return make


@pytest.fixture
def redis(new_redis):
    return new_redis()


@pytest.fixture
def fleet(start, redis):
    """Starts gateways that share a store. The timeout is long, so a busy machine is no outage."""

    def run(text, size=2, workers=2, **store):
        store = {"url": redis.url, "timeout": "20s"} | store
        store = {key: value for key, value in store.items() if value is not None}
        return [start(text, store=store, workers=workers) for _ in range(size)]

    return run
