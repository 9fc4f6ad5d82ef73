"""Waiting on conditions, and doing things at the same time."""

import contextlib
import os
import signal
import threading
import time
from concurrent.futures import Future

# The longest that anything may take. Generous, because only a failing test waits this long;
# while debugging one, PENSTOCK_PATIENCE shortens it.
PATIENCE = float(os.environ.get("PENSTOCK_PATIENCE", 30))


def wait_until(condition, what="the condition", timeout=PATIENCE):
    """Returns the first true value of `condition()`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.005)
    return value


def wait_until_steady(reading):
    """Returns the reading once it has stopped changing, as a sender's count does when it blocks."""
    readings = []

    def steady():
        readings.append(reading())
        return len(readings) > 20 and len(set(readings[-20:])) == 1

    wait_until(steady, "a reading to settle")
    return readings[-1]


def let_time_pass(seconds, reason):
    """Only for where time is itself the stimulus or the bound. Otherwise, use wait_until."""
    assert reason, "say why no condition will do"
    time.sleep(seconds)


@contextlib.contextmanager
def frozen(process):
    """Stops a process for the block, so that it finds all that was sent to it at once."""
    process.send_signal(signal.SIGSTOP)
    try:
        # The signal takes a moment to reach every thread.
        os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        yield
    finally:
        process.send_signal(signal.SIGCONT)


def in_background(function, *arguments):
    """Runs the function on a thread, and returns the future of its result."""
    future = Future()

    def run():
        try:
            future.set_result(function(*arguments))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


@contextlib.contextmanager
def repeating(action):
    """Calls `action` over and over until the block ends, and once more. Yields its results."""
    results, stop = [], threading.Event()

    def run():
        while not stop.wait(0.002):
            results.append(action())
        results.append(action())

    runner = in_background(run)
    try:
        wait_until(lambda: results or runner.done(), "the first call")
        yield results
    finally:
        stop.set()
        runner.result()


def in_parallel(count, function):
    """The results of `function(0)` to `function(count - 1)`, all run at once."""
    futures = [in_background(function, index) for index in range(count)]
    return [future.result() for future in futures]
