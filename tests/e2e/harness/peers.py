"""Real programs from the distribution, as clients and servers."""

import contextlib
import functools
import os
import re
import shutil
import socket
import subprocess

import pytest

from .gateway import SOURCE_DIR
from .waiting import PATIENCE, wait_until

NODE_VERSION = 26
# The same order as the scripts have.
SEARCH_PATH = os.pathsep.join(
    [
        f"{SOURCE_DIR}/build/toolchain/bin",
        os.environ["PATH"],
        "/usr/sbin",
        f"{SOURCE_DIR}/build/peers/usr/sbin",
        f"{SOURCE_DIR}/build/peers/usr/bin",
    ]
)


def program(name):
    found = shutil.which(name, path=SEARCH_PATH)
    assert found, f"{name} is missing; scripts/test installs it"
    if name == "node":
        check_node(found)
    return found


@functools.cache
def check_node(path):
    version = subprocess.check_output([path, "--version"], text=True, timeout=PATIENCE).strip("v\n")
    if int(version.split(".")[0]) < NODE_VERSION:
        pytest.fail(
            f"The tests need Node.js {NODE_VERSION} or later, not {version}.", pytrace=False
        )


def without_proxies():
    """The environment, less the variables that would send loopback calls to a proxy."""
    return {key: value for key, value in os.environ.items() if not key.lower().endswith("_proxy")}


def run(name, *arguments):
    """What the program prints. It has to succeed."""
    command = [program(name), *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, timeout=PATIENCE, env=without_proxies())
    assert result.returncode == 0, result
    return result.stdout.decode("latin-1")


def wrk(url, *options):
    """Loads the URL for a second and returns the number of replies. None may be lost or fail."""
    report = run("wrk", "-t1", "-c16", "-d1", "--timeout", int(PATIENCE), *options, url)
    assert "Socket errors" not in report and "Non-2xx" not in report, report
    return int(re.search(r"(\d+) requests in", report)[1])


@contextlib.contextmanager
def reserved_port():
    """A port that refuses connections, and that the kernel hands to nobody else meanwhile.

    A server that sets SO_REUSEADDR can still listen on it.
    """
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


def accepts(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def running(name, *arguments):
    with subprocess.Popen([program(name), *map(str, arguments)]) as process:
        try:
            yield process
        finally:
            process.kill()


@contextlib.contextmanager
def serving(port, name, *arguments):
    """Runs a server of one process, and yields it once the port accepts connections."""
    with running(name, *arguments) as process:
        wait_until(lambda: process.poll() is not None or accepts(port), f"{name} to listen")
        assert process.poll() is None, f"{name} did not start"
        yield process
