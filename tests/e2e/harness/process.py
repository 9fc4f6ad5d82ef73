"""A process that the test did not start itself, such as the new one after an upgrade."""

import contextlib
import os
import select
import signal
import subprocess


class Process:
    """Like subprocess.Popen, but its exit status cannot be known, and is given as 0."""

    def __init__(self, pid):
        self.pid = pid
        self._handle = os.pidfd_open(pid)

    def __del__(self):
        os.close(self._handle)

    def poll(self, timeout=0):
        poller = select.poll()
        poller.register(self._handle, select.POLLIN)
        return 0 if poller.poll(timeout and timeout * 1000) else None

    def wait(self, timeout=None):
        if self.poll(timeout) is None:
            raise subprocess.TimeoutExpired(f"process {self.pid}", timeout)
        return 0

    def send_signal(self, number):
        with contextlib.suppress(ProcessLookupError):
            signal.pidfd_send_signal(self._handle, number)

    def kill(self):
        self.send_signal(signal.SIGKILL)
