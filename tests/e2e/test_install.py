"""What `cmake --install` leaves must run on a system that has never seen the compiler."""

import pathlib
import re
import subprocess

import pytest
from harness import BINARY, PATIENCE, peers, penstock

ROUTES = "upstream: http://127.0.0.1:9000\nroutes:\n  - path: /api\n"
SYSTEM = re.compile(r"(/usr)?/lib(64|/\w+-linux-gnu\w*)?/[^/]+")


def install(prefix, destdir=""):
    # Naming the default component leaves alone the manifest of a real install from this build.
    options = "--install", BINARY.parent, "--component", "Unspecified", "--prefix", prefix
    peers.run("env", f"DESTDIR={destdir}", peers.program("cmake"), *options)


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """Installed in one place and moved to another, as a package's files are."""
    folder = tmp_path_factory.mktemp("install")
    install(folder / "staged")
    return (folder / "staged").rename(folder / "moved here")


@pytest.fixture
def check(prefix, tmp_path):
    def run(text, **env):
        (tmp_path / "routes.yaml").write_text(text)
        options = {"capture_output": True, "text": True, "timeout": PATIENCE}
        return subprocess.run([prefix / "bin/penstock", "check"], cwd=tmp_path, env=env, **options)

    return run


@pytest.fixture
def loaded(check):
    """The file of each library that the installed program loads."""

    def run(**env):
        listing = check(ROUTES, LD_TRACE_LOADED_OBJECTS="1", **env).stdout
        assert "not found" not in listing
        files = re.findall(r"(?m)^\s(\S+) => (.*) \(0x", listing)
        return {name: pathlib.Path(file).resolve() for name, file in files}

    return run


def test_it_runs_outside_the_checkout(check):
    assert check(ROUTES).returncode == 0


@pytest.mark.parametrize(
    "text, message",
    [
        (ROUTES + "    limit: 5/s: x\n", "routes.yaml:4:"),
        ("routes: " + "[" * 3000 + "]" * 3000, "values are nested too deeply"),
    ],
    ids=["by its base class", "by its own class"],
)
def test_an_exception_from_yaml_cpp_is_caught(check, text, message):
    result = check(text)
    assert result.returncode == 2 and message in result.stderr


def test_it_shares_one_runtime_with_the_system_s_libraries(prefix, loaded):
    libraries = loaded()
    for name in "libstdc++.so.6", "libgcc_s.so.1":
        file = libraries[name]
        assert file.is_relative_to(prefix) or SYSTEM.fullmatch(str(file))
    (yaml,) = (file for name, file in libraries.items() if name.startswith("libyaml-cpp"))
    assert not yaml.is_relative_to(prefix)
    # A second runtime, linked statically, would define this in the program.
    symbols = peers.run("readelf", "--wide", "--dyn-syms", prefix / "bin/penstock")
    assert re.search(r" UND __cxa_begin_catch@", symbols)


def test_the_runtime_is_where_no_other_program_looks(prefix):
    folders = {file.parent.name for file in prefix.rglob("*.so*")}
    assert folders <= {"penstock"}


def test_ld_library_path_does_not_displace_the_runtime(prefix, loaded, check, tmp_path):
    if not loaded()["libstdc++.so.6"].is_relative_to(prefix):
        pytest.skip("the compiler's runtime is the system's own, so none is installed")
    (tmp_path / "libstdc++.so.6").write_text("not the one")
    assert check(ROUTES, LD_LIBRARY_PATH=str(tmp_path)).returncode == 0


def search_path(file):
    found = re.search(r"\(R\w*PATH\).*\[(.*)\]", peers.run("readelf", "--dynamic", file))
    return found[1].split(":") if found else []


def test_no_library_is_sought_in_a_folder_that_is_not_ours(prefix):
    """Such as the compiler's, the checkout or /tmp, where somebody else could put one."""
    assert search_path(prefix / "bin/penstock") in ([], ["$ORIGIN/../lib/penstock"])
    for library in prefix.rglob("*.so*"):
        assert search_path(library) == []


@pytest.mark.parametrize("chosen", ["/", "/opt/x/", "relative"])
def test_any_prefix_gives_the_same_search_path(prefix, tmp_path, chosen):
    install(chosen, destdir=tmp_path)
    (program,) = tmp_path.rglob("bin/penstock")
    assert search_path(program) == search_path(prefix / "bin/penstock")


def test_the_built_program_takes_no_library_from_the_current_directory(tmp_path):
    (tmp_path / "libsqlite3.so.0").write_text("not the one")
    assert penstock("--version", cwd=tmp_path).returncode == 0
