"""A changed config takes over without losing a counter or a connection; a bad one never does."""

import os
import signal

import pytest
from harness import in_background, let_time_pass, wait_until

OLD = "routes: [{path: /old}]"
NEW = "routes: [{path: /new}]"
# Long enough for a gateway that is going to act on a change to have done so.
NOTICE = 0.8


def write_in_place(gateway):
    gateway.file.write_text(gateway.render(NEW))


def rename_over(gateway):
    draft = gateway.folder / ".routes.yaml.swp"
    draft.write_text(gateway.render(NEW))
    draft.replace(gateway.file)


def keep_a_backup(gateway):
    gateway.file.rename(gateway.folder / "routes.yaml~")
    write_in_place(gateway)


def keep_size_and_time(gateway):
    before = gateway.file.stat()
    write_in_place(gateway)
    os.utime(gateway.file, ns=(before.st_atime_ns, before.st_mtime_ns))


def replace_the_folder(gateway):
    gateway.folder.rename(gateway.folder.with_name("previous"))
    gateway.folder.mkdir()
    write_in_place(gateway)


def serves(gateway, path):
    return gateway.get(path).status == 200


@pytest.mark.parametrize(
    "save", [write_in_place, rename_over, keep_a_backup, keep_size_and_time, replace_the_folder]
)
def test_saving_the_file_reloads_it(start, save):
    gateway = start(OLD)
    save(gateway)
    gateway.wait_for_log(r"reloaded .*routes.yaml")
    wait_until(lambda: serves(gateway, "/new"))
    assert not serves(gateway, "/old")
    gateway.reload(OLD)
    wait_until(lambda: serves(gateway, "/old"))


def test_a_kubernetes_volume_update_reloads_it(new_gateway):
    def publish(version, routes):
        (gateway.folder / version).mkdir()
        (gateway.folder / version / "routes.yaml").write_text(gateway.render(routes))
        (gateway.folder / "..data_tmp").symlink_to(version)
        (gateway.folder / "..data_tmp").replace(gateway.folder / "..data")

    gateway = new_gateway()
    publish("..1", OLD)
    gateway.file.symlink_to("..data/routes.yaml")
    gateway.start()
    for version, routes, path in ("..2", NEW, "/new"), ("..3", OLD, "/old"):
        publish(version, routes)
        wait_until(lambda: serves(gateway, path))


def test_editing_the_target_of_a_link_reloads_it(new_gateway, tmp_path):
    gateway, target = new_gateway(), tmp_path / "elsewhere.yaml"
    target.write_text(gateway.render(OLD))
    gateway.file.symlink_to(target)
    gateway.start()
    target.write_text(gateway.render(NEW))
    wait_until(lambda: serves(gateway, "/new"))


def test_without_watching_only_sighup_reloads(new_gateway):
    gateway = new_gateway()
    gateway.save(OLD)
    gateway.start("run", "--no-watch")
    gateway.save(NEW)
    let_time_pass(NOTICE, "a save that is ignored shows nowhere")
    assert serves(gateway, "/old")
    gateway.process.send_signal(signal.SIGHUP)
    wait_until(lambda: serves(gateway, "/new"))


def test_a_half_written_file_is_not_applied_though_it_is_valid(start):
    gateway = start(OLD)
    with gateway.file.open("w") as file:
        file.write(gateway.render(routes=None) + "routes:\n  - path: /new\n")
        file.flush()
        let_time_pass(NOTICE, "the watcher gives no sign of having passed over an open file")
        assert serves(gateway, "/old") and "reloaded" not in gateway.log
        file.write("    limit: 0/s\n")
    wait_until(lambda: gateway.get("/new").status == 429)


@pytest.mark.parametrize(
    "spoil", [lambda file: file.write_text(""), os.remove], ids=["empty", "gone"]
)
def test_an_empty_or_missing_file_is_not_applied(start, spoil):
    gateway = start(OLD)
    spoil(gateway.file)
    gateway.process.send_signal(signal.SIGHUP)
    gateway.wait_for_log("keeping the previous config")
    assert serves(gateway, "/old")
    gateway.reload(NEW)
    wait_until(lambda: serves(gateway, "/new"))


def test_a_bad_file_is_reported_and_the_old_one_serves(start):
    gateway = start(OLD)
    gateway.save("routes:\n  - path: /new\n    limt: 5/s\n  - path: /b\n    limit: fast\n")
    gateway.wait_for_log(
        r'(?s)yaml:3:5: unknown key "limt".*yaml:5:12: .*keeping the previous config'
    )
    assert serves(gateway, "/old")
    gateway.reload(NEW)
    wait_until(lambda: serves(gateway, "/new"))


def test_settings_that_need_a_restart_say_so(start, unused_port):
    gateway = start(OLD)
    gateway.reload(NEW, listen=f"127.0.0.1:{unused_port}", workers=3, max_connections=77)
    for setting in "listen", "workers", "max_connections":
        gateway.wait_for_log(f"{setting}.* needs a restart")
    wait_until(lambda: serves(gateway, "/new"))


def test_counters_and_connections_outlive_twenty_reloads(start, upstream, new_upstream):
    limited = {"path": "/api", "limit": {"rate": "5/h", "align": "first-request"}}
    gateway, other = start(routes=[limited]), new_upstream()
    client = gateway.connect()
    assert [client.get("/api").status for _ in range(3)] == [200] * 3
    for turn in range(20):
        routes = [limited, {"path": f"/added-{turn}"}][:: 1 if turn % 2 else -1]
        gateway.save(routes=routes, upstream=other.url)
        gateway.process.send_signal(signal.SIGHUP)
        wait_until(lambda: client.get(f"/added-{turn}").status == 200)
    assert [client.get("/api").status for _ in range(3)] == [200, 200, 429]
    assert len(upstream.requests) == 3
    assert "needs a restart" not in gateway.log


def test_raising_a_limit_keeps_what_was_used(start):
    config = "routes: [{path: /, limit: {rate: %d/h, align: first-request}}]"
    gateway = start(config % 2)
    assert gateway.statuses(3) == [200, 200, 429]
    gateway.reload(config % 3)
    assert gateway.statuses(2) == [200, 429]


def test_a_request_under_way_outlives_its_route_and_upstream(start, upstream, new_upstream):
    gateway = start("routes: [{path: /old, limit: 5/s}]")
    upstream.manual()
    reply = in_background(gateway.get, "/old")
    far = upstream.next()
    gateway.reload(NEW, upstream=new_upstream().url)
    far.reply(body=b"late")
    assert reply.result().body == b"late"
