"""The access log: what it says, what it hides, and that it never gets in the way."""

import json
import os
import re
import signal

import pytest

from harness import H2C, PATIENCE, penstock, wait_until
from harness.admin import Admin

HOURLY = {"rate": "2/h", "align": "first-request"}
CLIENTS = {
    "key": "header:K",
    "list": [{"name": "Acme Inc", "keys": ["secret-1", "secret-3"], "plan": "pro"}],
}
FORMATS = pytest.mark.parametrize("form", ["text", "json"])


def logging(form="json"):
    return {"format": form, "access": "access.log"}


def lines(gateway, count, name="access.log"):
    def read():
        text = (gateway.folder / name).read_text()
        return text.count("\n") >= count and text.splitlines()

    return wait_until(read, f"{count} lines in the access log")


def entries(gateway, count):
    return sorted(map(json.loads, lines(gateway, count)), key=lambda entry: entry["start_time"])


def test_a_line_says_who_was_limited_and_why(start, upstream):
    limits = [HOURLY | {"name": "pace", "per": "client"}, {"name": "wide", "rate": "99/h"}]
    gateway = start(
        routes=[{"path": "/api", "limits": limits}],
        clients=CLIENTS,
        trusted_proxies=["127.0.0.1"],
        log=logging(),
    )
    headers = {"K": "secret-1", "X-Forwarded-For": "192.0.2.7", "User-Agent": "tester"}
    replies = [gateway.get("/api/x?y=1", headers) for _ in range(3)]
    first, _, third = entries(gateway, 3)
    assert (
        first.items()
        >= {
            "client_ip": "192.0.2.7",
            "method": "GET",
            "request_uri": "/api/x?y=1",
            "host": "gateway.test",
            "status": 200,
            "bytes_sent": 5,
            "user_agent": "tester",
            "route": "/api",
            "client": "Acme Inc",
            "outcome": "allowed",
            "upstream": upstream.url,
        }.items()
    )
    assert all(json.loads(line)["level"] for line in gateway.log.splitlines())
    assert 0 < first["upstream_time"] <= first["request_time"] and "limit" not in first
    assert [third[name] for name in ("status", "outcome", "limit", "key")] == [
        429,
        "limited",
        "pace",
        "Acme Inc",
    ]
    assert re.fullmatch("[0-9a-f]{32}", first["request_id"])
    assert first["request_id"] == upstream.requests[0].headers["X-Request-Id"]
    assert first["request_id"] == replies[0].headers["X-Request-Id"] != third["request_id"]
    assert third["request_id"] == replies[2].headers["X-Request-Id"]


def test_the_handle_in_a_line_resets_the_key_under_every_limit(start):
    limits = [HOURLY | {"name": name, "per": "header:K"} for name in ("one", "other")]
    gateway = start(routes=[{"path": "/", "limits": limits}], log=logging(), admin="127.0.0.1:0")
    gateway.statuses(3, "/", {"K": "secret"})
    for limit in limits:
        assert gateway.get("/", {"K": "secret"}).status == 429
        Admin(gateway).reset(limit["name"], entries(gateway, 3)[2]["key"])
    assert gateway.get("/", {"K": "secret"}).status == 200


def test_a_callers_own_request_id_is_kept(start, upstream):
    gateway = start(log=logging(), protocol=H2C)
    gateway.get("/", {"X-Request-Id": "mine"})
    assert (
        entries(gateway, 1)[0]["request_id"]
        == upstream.requests[0].headers["X-Request-Id"]
        == "mine"
    )


def test_requests_that_go_wrong_are_logged_too(start, upstream):
    routes = [{"path": "/a", "limit": {"name": "trial", "rate": "0/s", "dry_run": True}}]
    gateway = start(routes=routes, log=logging())
    gateway.get("/b")
    gateway.get("/a", {"Host": "not a host"})
    upstream.manual()
    client = gateway.connect()
    client.start("GET", "/a")
    upstream.next()
    gateway.disconnect()
    found = entries(gateway, 3)
    assert [(entry["status"], entry["outcome"]) for entry in found] == [
        (404, "no_route"),
        (400, "bad_request"),
        (499, "allowed"),
    ]
    assert found[2]["would_refuse"] == "trial"


@FORMATS
def test_no_key_is_written_wherever_it_stands(start, form):
    sources = ["header:K", "query:api_key", "cookie:sid", "path:token", "header:User-Agent"]
    limits = [{"rate": "99/h", "per": source} for source in sources]
    routes = [
        {"path": "/hooks/{token}/send", "methods": "GET", "limits": limits},
        {"path": "/open"},
    ]
    gateway = start(routes=routes, log=logging(form))
    headers = {
        "K": "Bearer SECRET",
        "Cookie": "a=b; sid=SECRET",
        "User-Agent": "SECRET",
        "Referer": "https://site.test/hooks/SECRET?api_key=SECRET",
    }
    targets = [
        "/hooks/SECRET/send?page=2&api_key=SECRET",
        "/HOOKS//SECRET/elsewhere?API%5Fkey=SECRET&api_key[]=SECRET",
        "/x/../hooks/./SECRET/send",
        "/hooks%2FSECRET/send",
        "/hooks;v=1/SECRET/send",
        "/open?api_key=SECRET",
    ]
    for target in targets:
        gateway.get(target, headers)
    gateway.request("POST", targets[0], headers)
    for referer in ("/?api_key=SECRET&next=http://a.test/", "http://a.test/?a#/?api_key=SECRET"):
        gateway.get("/open/a%2Fb;c", {"Referer": referer})
    text = "\n".join(lines(gateway, len(targets) + 3))
    assert "secret" not in text.lower() and "/open/a%2Fb;c" in text
    assert re.search(r"/hooks/\*\w+/send\?page=2&api_key=\*\w+", text)


@FORMATS
def test_callers_text_stays_text(start, form):
    gateway = start(log=logging(form), routes=[{"path": "/", "name": 'r"1 é'}])
    wire = gateway.wire()
    wire.send(
        b'GET /"\\\xff HTTP/1.1\r\nHost: a\r\nUser-Agent: " x="1\t\xc3\xa9'
        + b"y" * 9000
        + b"\r\n\r\n"
    )
    [line] = lines(gateway, 1)
    assert len(line) < 5000
    if form == "json":
        entry = json.loads(line)
        assert (entry["request_uri"], entry["route"]) == ('/"\\\ufffd', 'r"1 é')
        assert entry["user_agent"].startswith('" x="1\téyyy')
    else:
        combined = (
            r'127\.0\.0\.1 - - \[\d\d/\w{3}/\d{4}(:\d\d){3} \+0000\] "[^"]*" 200 5 "-" "[^"]*"'
        )
        assert re.fullmatch(combined + r'( \w+=("[^"]*"|[\d.]+))+', line) and line.isascii()
        assert r'"GET /\x22\x5C\xFF HTTP/1.1"' in line


@FORMATS
def test_a_replay_of_the_log_decides_as_the_gateway_did(start, form):
    plans = {"pro": "4/h", "anonymous": "1/h"}
    routes = [
        {"path": "/client", "limit": HOURLY | {"per": "client", "rate": plans}},
        {"path": "/header", "host": "gateway.test", "limit": HOURLY | {"per": "header:X-Key"}},
        {"path": "/query", "limit": HOURLY | {"per": "query:key"}},
        {"path": "/cookie", "limit": HOURLY | {"per": "cookie:sid"}},
        {"path": "/path/{id}", "limit": HOURLY | {"per": "path:id"}},
    ]
    gateway = start(routes=routes, clients=CLIENTS, log=logging(form))
    statuses = []
    for key in ("secret-1", "secret-2", "secret-3"):
        headers = {"K": key, "X-Key": key, "Cookie": f"sid={key}"}
        for target in ("/client", "/header", f"/query?key={key}", "/cookie", f"/path/{key}"):
            statuses += gateway.statuses(5, target, headers)
    preflight = {"Origin": "http://a.test", "Access-Control-Request-Method": "GET"}
    statuses.append(gateway.request("OPTIONS", "/client", preflight).status)
    gateway.stop()
    result = penstock("simulate", "--json", "-c", gateway.file, gateway.folder / "access.log")
    replay = json.loads(result.stdout)
    assert (replay["admitted"], replay["refused"]) == (statuses.count(200), statuses.count(429))
    assert [limit["refused"] for limit in replay["limits"]] == [10, 9, 9, 9, 9]
    assert replay["limits"][0]["most_refused"][0]["who"] == "Acme Inc" and not replay["left_out"]


def test_the_file_is_reopened_on_sigusr1_and_follows_a_reload(start):
    gateway = start(log=logging())
    gateway.get("/1")
    lines(gateway, 1)
    (gateway.folder / "access.log").rename(gateway.folder / "old.log")
    gateway.process.send_signal(signal.SIGUSR1)
    gateway.wait_for_log("reopened the access log")
    gateway.get("/2")
    assert [entry["request_uri"] for entry in entries(gateway, 1)] == ["/2"]
    gateway.save(log={"access": "nowhere/access.log"})
    gateway.wait_for_log("cannot open the access log .*nowhere.*: no such file")
    gateway.save(
        log={"access": "b.log"},
        state_dir="/dev/null/state",
        routes=[{"path": "/", "limit": "1/day"}],
    )
    gateway.wait_for_log("cannot save counters")
    gateway.get("/2")
    lines(gateway, 2)
    gateway.reload(log={"access": "stdout"})
    gateway.get("/3")
    gateway.stop()
    assert '"GET /3 HTTP/1.1" 200' in gateway.output
    assert [len(lines(gateway, 1, name)) for name in ("old.log", "access.log")] == [1, 2]


def test_a_blocked_pipe_costs_counted_lines_and_holds_up_nothing(start, tmp_path, cleanup):
    os.mkfifo(pipe := tmp_path / "pipe")
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    cleanup.callback(os.close, reader)
    routes = [{"path": "/", "limit": "0/s"}]
    gateway = start(routes=routes, log={"access": pipe}, admin="127.0.0.1:0")
    admin, client = Admin(gateway), gateway.connect()
    long = dict.fromkeys(["User-Agent", "Referer"], '"' * 4000)

    def send_some():
        assert {client.get("/", long).status for _ in range(50)} == {429}
        return admin.metrics()["penstock_access_log_dropped_lines_total"]

    wait_until(send_some, "lines to be dropped", 3 * PATIENCE)
    gateway.wait_for_log("lines of the access log are being dropped")
    gateway.stop()


def test_a_full_disk_costs_counted_lines(start):
    gateway = start(log={"access": "/dev/full"}, admin="127.0.0.1:0")
    assert gateway.statuses(3) == [200] * 3
    wait_until(lambda: Admin(gateway).metrics()["penstock_access_log_dropped_lines_total"] == 3)
    gateway.wait_for_log("no space left")
