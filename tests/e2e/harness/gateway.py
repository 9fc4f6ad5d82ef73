"""The real binary, running on a config in a scratch folder."""

import json
import os
import pathlib
import re
import signal
import socket
import subprocess
import textwrap

from .client import Client
from .h1 import Wire
from .process import Process
from .protocols import H1
from .waiting import PATIENCE, frozen, wait_until

SOURCE_DIR = pathlib.Path(__file__).resolve().parents[3]
BINARY = pathlib.Path(os.environ.get("PENSTOCK", SOURCE_DIR / "build/penstock")).resolve()
SANITIZED = bool(os.environ.get("PENSTOCK_SANITIZE"))
SANITIZER_REPORT = re.compile(r"\w+Sanitizer|runtime error:")


def penstock(*arguments, **options):
    """Runs a command to its end. The options are those of subprocess.run."""
    result = subprocess.run(
        [BINARY, *map(str, arguments)], capture_output=True, text=True, timeout=PATIENCE, **options
    )
    assert not SANITIZER_REPORT.search(result.stderr), result.stderr
    return result


class Gateway:
    """A config is YAML text, or top-level keys as keyword arguments, or both.

    `defaults` fills in the top-level keys that a config leaves out; None leaves one out for good.
    """

    def __init__(self, folder, **defaults):
        self.folder = folder / "config"
        self.folder.mkdir(parents=True)
        self.file = self.folder / "routes.yaml"
        self.defaults = defaults
        self.protocol = H1
        self.port = None
        self.process = None
        self._stdout = folder / "stdout"
        self._stderr = folder / "stderr"
        self._connections = []
        self.replaced = []

    def render(self, text="", **settings):
        text = textwrap.dedent(text).lstrip("\n").rstrip() + "\n"
        for key, value in (self.defaults | settings).items():
            if value is not None and not re.search(rf"^{key}:", text, re.MULTILINE):
                text += f"{key}: {json.dumps(value, default=str)}\n"
        return text

    def save(self, text="", **settings):
        draft = self.folder.parent / "draft"
        draft.write_text(self.render(text, **settings))
        draft.replace(self.file)

    def reload(self, text="", **settings):
        """Saves a new config, and waits until it serves."""
        since = len(self.log)
        self.save(text, **settings)
        self.wait_for_log("reloaded ", since)

    def upgrade(self):
        """Has a new process take over, and returns the old one."""
        since, old = len(self.log), self.process
        old.send_signal(signal.SIGUSR2)
        outcome = self.wait_for_log(r"process (\d+) has taken over|upgrade.*:.*\n", since)
        assert outcome[1], self.log[since:]
        self.replaced.append(old)
        self.process = Process(int(outcome[1]))
        self.wait_for_log("(?s)took over.*listening on", since)
        return old

    def start(self, *arguments, env=None, wrapper=(), binary=BINARY):
        """Starts, or starts again, on the saved config. `wrapper` is a command to run it under."""
        command = [*wrapper, binary, *(arguments or ["run"]), "-c", self.file]
        with self._stdout.open("w") as stdout, self._stderr.open("w") as stderr:
            self.process = subprocess.Popen(
                command, stdout=stdout, stderr=stderr, env=os.environ | (env or {})
            )
        self.port = self.ports(1)[0]
        self.url = f"{self.protocol.scheme}://127.0.0.1:{self.port}"
        return self

    def ports(self, count):
        """The ports of the first `count` listeners."""
        listener = r"listening on https?://\S*:(\d+)"
        self.wait_for_log(rf"(?s)(?:{listener}.*?\n.*?){{{count}}}")
        return [int(port) for port in re.findall(listener, self.log)[:count]]

    @property
    def log(self):
        return self._stderr.read_text(errors="replace")

    @property
    def output(self):
        return self._stdout.read_text()

    def wait_for_log(self, pattern, since=0):
        """The first match of a regular expression, past the first `since` characters of the log."""

        def search():
            running = self.process.poll() is None
            match = re.search(pattern, self.log[since:])
            assert match or running, f"exited without logging {pattern!r}:\n{self.log}"
            return match

        return wait_until(search, f"{pattern!r} in the log")

    def dial(self, source=None, port=None):
        """A bare socket. `source` is another loopback address to call from, such as 127.0.0.2."""
        address = ("127.0.0.1", port or self.port)
        return socket.create_connection(address, PATIENCE, (source, 0) if source else None)

    def wire(self, source=None, port=None):
        """A connection for raw HTTP/1 bytes."""
        self._connections.append(wire := Wire(self.dial(source, port)))
        return wire

    def connect(self, source=None, port=None):
        """A client that speaks `self.protocol`."""
        self._connections.append(connection := self.protocol.client(self.dial(source, port)))
        return Client(connection)

    def request(self, method, target, headers=(), body=b"", source=None):
        """One request on a connection of its own."""
        client = self.connect(source)
        try:
            return client.request(method, target, headers, body)
        finally:
            client.close()

    def get(self, target="/", headers=(), source=None):
        return self.request("GET", target, headers, source=source)

    def statuses(self, count, target="/", headers=(), source=None):
        return [self.get(target, headers, source).status for _ in range(count)]

    def memory(self, field="RssAnon"):
        """Resident bytes, without the pages of mapped files. VmHWM is the peak, with them."""
        status = pathlib.Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(rf"{field}:\s*(\d+) kB", status)[1]) * 1024

    def descriptors(self):
        return len(os.listdir(f"/proc/{self.process.pid}/fd"))

    def frozen(self):
        return frozen(self.process)

    def kill(self):
        """Ends it as a crash would."""
        self.process.kill()
        self.process.wait()
        self.process = None
        assert not SANITIZER_REPORT.search(self.log), self.log

    def wait_for_exit(self):
        """Fails unless it exits with 0 and no sanitizer report."""
        process, self.process = self.process, None
        try:
            status = process.wait(PATIENCE)
            for old in self.replaced:
                status = status or old.wait(PATIENCE)
        finally:
            for each in process, *self.replaced:
                each.kill()
            self.replaced.clear()
        assert status == 0 and not SANITIZER_REPORT.search(self.log), f"exit {status}:\n{self.log}"

    def disconnect(self):
        while self._connections:
            self._connections.pop().reset()

    def stop(self):
        self.disconnect()
        if self.process:
            self.process.send_signal(signal.SIGTERM)
            self.wait_for_exit()
