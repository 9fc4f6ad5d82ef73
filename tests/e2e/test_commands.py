"""The command line, and what a mistake in the config looks like."""

import re

import pytest
from harness import SOURCE_DIR, penstock, peers, wait_until

START = "upstream: http://127.0.0.1:9000\n"
ROUTE = START + "routes:\n  - path: /api\n"
# The text, and the line that its error must point at.
BAD_CONFIGS = {
    "syntax": (ROUTE + "    limit: 5/s: x\n", 4),
    "tab": (ROUTE + "\tlimit: 5/s\n", 4),
    "duplicate key": (ROUTE + "    limit: 5/s\n    limit: 6/s\n", 5),
    "equal routes": (ROUTE + "  - path: /API/\n", 4),
    "alias cycle": (START + "routes: &loop [*loop]\n", 2),
    "merge cycle": (START + "routes:\n  - &loop {path: /, <<: *loop}\n", 3),
    "negative rate": (ROUTE + "    limit: -5/s\n", 4),
    "huge rate": (ROUTE + f"    limit: {10**30}/s\n", 4),
    "empty period": (ROUTE + "    limit: 5/0s\n", 4),
    "unknown limit": (ROUTE + "    limit: nowhere\n", 4),
    "port": (ROUTE + "listen: 127.0.0.1:99999\n", 4),
    "workers": (ROUTE + "workers: 0\n", 4),
    "duration": (ROUTE + "timeouts: {connect: soon}\n", 4),
    "scheme": (ROUTE + "    upstream: ftp://127.0.0.1\n", 4),
    "no upstream": ("routes:\n  - path: /api\n", 2),
    "unset variable": (ROUTE + "    limit: ${PENSTOCK_TEST_UNSET}\n", 4),
    "line break in a field": (ROUTE + '    request_headers: {A: "b\\r\\nC: d"}\n', 4),
    "second document": (ROUTE + "---\nworkers: 1\n", 5),
}


@pytest.fixture
def check(tmp_path):
    def run(config, command="check"):
        (tmp_path / "routes.yaml").write_bytes(
            config if isinstance(config, bytes) else config.encode()
        )
        return penstock(command, cwd=tmp_path)

    return run


def test_version():
    result = penstock("--version")
    assert result.returncode == 0 and re.search(r"\d+\.\d+\.\d+", result.stdout)


def test_help_names_the_commands():
    result = penstock("--help")
    assert result.returncode == 0
    assert all(command in result.stdout for command in ("run", "demo", "check"))
    assert "--no-watch" in penstock("run", "--help").stdout


@pytest.mark.parametrize("arguments", [["fly"], ["run", "--fast"], ["check", "-c"]], ids=" ".join)
def test_bad_arguments_exit_with_2(arguments):
    result = penstock(*arguments)
    assert result.returncode == 2 and result.stderr


def test_check_says_the_limits_in_plain_words(check):
    result = check(ROUTE + "    limit: 5/s\n")
    assert result.returncode == 0
    assert "/api" in result.stdout and "5 per second, shared by all callers" in result.stdout


@pytest.mark.parametrize("path", ["state_dir: routes.yaml/state", "log: {access: nowhere/a.log}"])
def test_check_rejects_a_path_that_run_could_not_use(check, path):
    config = f"{ROUTE}    limit: 5/day\nlisten: 127.0.0.1:0\n{path}\n"
    assert (check(config).returncode, check(config, "run").returncode) == (2, 1)


@pytest.mark.parametrize("command", ["check", "run"])
def test_every_error_is_listed_in_one_go(check, command):
    result = check(ROUTE + "    limt: 5/s\nworkers: many\n", command)
    first, second = result.stderr.splitlines()[:2]
    assert result.returncode == 2
    assert first == 'routes.yaml:4:5: unknown key "limt"; did you mean "limit"?'
    assert second.startswith("routes.yaml:5:10: ")


def test_errors_point_at_their_line(check):
    for name, (config, line) in BAD_CONFIGS.items():
        result = check(config)
        assert result.returncode == 2, name
        assert re.match(rf"routes.yaml:{line}:\d+: \S", result.stderr), name


def test_a_file_reads_the_same_however_it_was_saved(check):
    config = ROUTE + "    limit: 5/s\n"
    windows = config.replace("\n", "\r\n")
    forms = (
        windows,
        windows.encode("utf-8-sig"),
        windows.encode("utf-16"),
        config.replace("/s", "/S"),
    )
    assert {check(form).stdout for form in forms} == {check(config).stdout}


def test_anchors_and_merges(start):
    gateway = start(
        """
        routes:
          - &base {path: /a, limit: {rate: 1/h, align: first-request}}
          - {<<: *base, path: /b}
        """
    )
    assert gateway.statuses(2, "/a") == gateway.statuses(2, "/b") == [200, 429]


@pytest.mark.parametrize("name", ["absent.yaml", "."])
def test_an_unreadable_file_gets_one_line(tmp_path, name):
    result = penstock("run", "-c", tmp_path / name)
    (line,) = result.stderr.splitlines()
    assert result.returncode == 2 and str(tmp_path / name) in line


def test_a_second_gateway_on_a_port_fails_with_one_line(gateway, check):
    result = check(ROUTE + f"listen: 127.0.0.1:{gateway.port}\n", "run")
    (line,) = result.stderr.splitlines()
    assert result.returncode == 1
    assert f"127.0.0.1:{gateway.port}" in line and "in use" in line


def test_the_demo_s_curl_lines_show_200s_and_429s(new_gateway):
    gateway = new_gateway()
    shipped = (SOURCE_DIR / "config/routes.yaml").read_text()
    gateway.save(re.sub(r"(?m)^listen:.*", "listen: 127.0.0.1:0", shipped))
    gateway.start("demo")
    wait_until(lambda: "curl" in gateway.output, "the hints")
    lines = [line for line in gateway.output.splitlines() if "curl " in line]
    assert all(gateway.url in line for line in lines)
    shown = peers.run("sh", "-c", "\n".join(lines))
    assert re.search(r"(?s)\b200\b.*\b429\b", shown), shown
