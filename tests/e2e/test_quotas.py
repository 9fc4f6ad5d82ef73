"""Quotas across restarts, crashes and bad disks."""

import resource

import pytest

from harness import let_time_pass, penstock

DAILY = [{"path": "/", "limit": {"rate": "10/day", "align": "first-request", "per": "header:K"}}]
KEY = {"K": "a-secret-key"}


def state_file(gateway):
    return gateway.folder / ".penstock/state.db"


def test_a_clean_stop_loses_nothing(start):
    gateway = start(routes=DAILY)
    assert gateway.statuses(7, "/", KEY) == [200] * 7
    gateway.stop()
    assert b"a-secret-key" not in state_file(gateway).read_bytes()
    assert gateway.start().statuses(4, "/", KEY) == [200, 200, 200, 429]


def test_a_crash_loses_only_the_last_moment(start):
    gateway = start(routes=DAILY)
    assert gateway.statuses(7, "/", KEY) == [200] * 7
    let_time_pass(2, "a crash may lose about a second, so older counts must be saved by now")
    gateway.kill()
    assert gateway.start().statuses(4, "/", KEY) == [200, 200, 200, 429]


def test_a_damaged_file_is_named_and_left_alone(start):
    gateway = start(routes=DAILY)
    gateway.get("/", KEY)
    gateway.stop()
    damaged = b"damage" + state_file(gateway).read_bytes()[6:]
    state_file(gateway).write_bytes(damaged)
    result = penstock("run", "-c", gateway.file)
    assert result.returncode == 1
    assert f"{state_file(gateway)} is damaged" in result.stderr
    assert state_file(gateway).read_bytes() == damaged


def test_a_second_gateway_on_the_folder_is_turned_away(start):
    gateway = start(routes=DAILY)
    result = penstock("run", "-c", gateway.file)
    assert result.returncode == 1 and "another penstock" in result.stderr
    assert penstock("check", "-c", gateway.file).returncode == 0


@pytest.mark.parametrize(
    "settings",
    [{"routes": [{"path": "/", "limit": "5/min"}]}, {"routes": DAILY, "state_dir": "none"}],
)
def test_nothing_is_written_unless_there_is_something_to_save(start, settings):
    gateway = start(**settings)
    gateway.get()
    gateway.stop()
    assert list(gateway.folder.iterdir()) == [gateway.file]


def test_a_quota_added_by_a_reload_is_saved(start):
    gateway = start()
    gateway.reload(routes=DAILY)
    gateway.wait_for_log('limit "/" starts afresh')
    assert gateway.statuses(9, "/", KEY) == [200] * 9
    gateway.stop()
    assert gateway.start().statuses(2, "/", KEY) == [200, 429]


def test_the_service_manager_may_choose_the_folder(start, tmp_path):
    start(routes=DAILY, env={"STATE_DIRECTORY": str(tmp_path / "var")})
    assert (tmp_path / "var/state.db").exists()


def test_a_folder_that_cannot_be_written_is_an_error(new_gateway):
    gateway = new_gateway()
    gateway.save(routes=DAILY, state_dir="routes.yaml/state")
    result = penstock("run", "-c", gateway.file)
    assert result.returncode == 1 and "cannot save counters in" in result.stderr


def test_with_a_full_disk_it_keeps_limiting_and_catches_up(start):
    gateway = start(routes=DAILY, wrapper=["env", "--ignore-signal=XFSZ"])
    _, most = usual = resource.prlimit(gateway.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(gateway.process.pid, resource.RLIMIT_FSIZE, (4096, most))
    assert gateway.statuses(11, "/", KEY) == [200] * 10 + [429]
    gateway.wait_for_log("cannot save counters .* limits still apply")
    resource.prlimit(gateway.process.pid, resource.RLIMIT_FSIZE, usual)
    gateway.wait_for_log("being saved again")
    gateway.kill()
    assert gateway.start().get("/", KEY).status == 429
