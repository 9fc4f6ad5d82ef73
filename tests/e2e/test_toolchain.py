"""How the scripts find or get GCC, CMake and Node.js, and what an older one is told."""

import os
import shlex
import shutil
import subprocess

import pytest
from harness import PATIENCE, SOURCE_DIR, peers

UTILITIES = "awk bash cat chmod dirname env grep ln mkdir realpath rm sed sort".split()
NEW = {"g++": "16.1.0", "cmake": "4.4.0", "node": "26.0.0"}
OLD = {"g++": "15.3.0", "cmake": "4.3.9", "node": "25.9.1"}
NEEDED = {"g++": "GCC 16", "cmake": "CMake 4.4", "node": "Node.js 26"}


def write_script(file, body):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(f"#!{peers.program('bash')}\n{body}\n")
    file.chmod(0o755)
    return file


def write_tool(file, version, sysroot=""):
    """A stand-in that tells its version as the real tool does."""
    banners = {"cmake": f"cmake version {version}", "node": f"v{version}"}
    banner = banners.get(file.name, f"{file.name} (Vendor 99.1.0-7) {version} 20270101")
    body = f"""case $* in
      --sysroot=/*-print-sysroot) echo / ;;
      *-print-sysroot) echo {sysroot} ;;
      *--version) echo '{banner}' ;;
    esac"""
    write_script(file, body)


class Machine:
    """The real scripts, on a PATH of stand-ins. Installing copies from a folder, and is recorded."""

    def __init__(self, folder):
        self.folder = folder
        self.bin = folder / "bin"
        self.checkout = folder / "check out"
        self.record = folder / "installed"
        self.record.touch()
        shutil.copytree(SOURCE_DIR / "scripts", self.checkout / "scripts")
        write_script(self.bin / "sudo", 'exec "$@"')
        write_script(self.bin / "dpkg-query", "echo installed")
        for name in *UTILITIES, "cp":
            (self.bin / name).symlink_to(peers.program(name))
        self.offer_packages({})

    def put_on_path(self, versions):
        for name, version in versions.items():
            write_tool(self.bin / name, version)

    def offer_packages(self, versions):
        listing = "".join(f"Package: {name}\nVersion: {v}\n\n" for name, v in versions.items())
        write_script(self.bin / "apt-cache", f"echo '{listing}'")
        for package, command in ("g++-16", "g++-16"), ("cmake", "cmake"), ("nodejs", "node"):
            write_tool(self.folder / "apt" / package / command, NEW[command.split("-")[0]])
        body = f"""[[ $1 == install ]] || exit 0
            echo "apt:${{@: -1}}" >>{self.record}; cp {self.folder}/apt/"${{@: -1}}"/* {self.bin}"""
        write_script(self.bin / "apt-get", body)

    def add_micromamba(self):
        for name, version in NEW.items():
            write_tool(self.folder / "conda/bin" / name, version, sysroot="/its/own")
        body = f"""echo "conda:${{@: -1}}" >>{self.record}
            while [[ $1 != --prefix ]]; do shift; done
            mkdir -p "$2"; cp -r {self.folder}/conda/bin "$2" """
        write_script(self.bin / "micromamba", body)

    def run(self, *command, **env):
        env |= {"PATH": str(self.bin)}
        options = {"capture_output": True, "text": True, "timeout": PATIENCE}
        return subprocess.run(command, cwd=self.checkout, env=env, **options)

    def require_tools(self):
        """The versions that a build would then use."""
        script = """set -euo pipefail; source scripts/setup.sh; require_tools gcc cmake node
                    for tool in "$CXX" cmake node; do version_of "$tool"; done"""
        result = self.run("bash", "-c", script)
        assert result.returncode == 0, result.stderr
        return dict(zip(NEW, result.stdout.split(), strict=True))

    @property
    def installed(self):
        return self.record.read_text().split()


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


@pytest.mark.parametrize("versions", [NEW, {"g++": "17.1.0", "cmake": "4.10.1", "node": "100.0.0"}])
def test_tools_on_path_are_used(machine, versions):
    machine.put_on_path(versions)
    machine.add_micromamba()
    assert machine.require_tools() == versions
    assert machine.installed == []


def test_gcc_16_is_found_beside_an_older_default(machine):
    machine.put_on_path(NEW | {"c++": "12.2.0", "g++": "12.2.0", "g++-16": "16.3.0"})
    assert machine.require_tools()["g++"] == "16.3.0"


def test_a_compiler_that_was_asked_for_is_not_replaced_in_silence(machine):
    machine.put_on_path(NEW | {"g++-12": "12.2.0"})
    script = "source scripts/setup.sh; require_tools gcc"
    assert machine.run("bash", "-c", script, CXX="../bin/g++").stderr == ""
    (line,) = machine.run("bash", "-c", script, CXX="g++-12").stderr.splitlines()
    assert line == f"Using {machine.bin}/g++, since CXX (g++-12) does not name a usable GCC 16."


def test_a_package_source_that_is_down_does_not_hide_the_others(machine):
    machine.offer_packages({"g++-16": "16.1.0-3", "cmake": "4.4.0-1", "nodejs": "26.0.0-1"})
    apt = (machine.bin / "apt-get").read_text()
    failure = f"[[ $1 != update ]] || {{ echo update >>{machine.record}; exit 100; }}"
    write_script(machine.bin / "apt-get", f"{failure}\n{apt}")
    assert machine.require_tools() == NEW
    assert machine.installed == ["update", "apt:g++-16", "apt:cmake", "apt:nodejs"]


def test_the_distribution_comes_before_conda_forge(machine):
    machine.put_on_path(OLD)
    machine.offer_packages({"g++-16": "16.1.0-3", "cmake": "4.4.0-1", "nodejs": "1:24.2.0+dfsg-1"})
    machine.add_micromamba()
    assert machine.require_tools() == NEW
    assert machine.installed == ["apt:g++-16", "apt:cmake", "conda:nodejs=26"]


def test_conda_forge_is_asked_once(machine):
    # What apt answers for g++-16 where it has none, since it takes the name for a pattern.
    machine.offer_packages({"clang-16": "1:16.0.6-15"})
    machine.add_micromamba()
    assert machine.require_tools() == NEW
    machine.checkout = machine.checkout.rename(machine.folder / "moved")
    assert machine.require_tools() == NEW
    assert machine.installed == ["conda:gxx=16", "conda:cmake=4.4", "conda:nodejs=26"]


def test_a_gcc_that_cannot_see_the_system_s_libraries_is_passed_over(machine):
    machine.put_on_path(NEW)
    write_tool(machine.bin / "g++", "16.2.0", sysroot="/some/environment")
    machine.add_micromamba()
    assert machine.require_tools() == NEW


@pytest.mark.parametrize(
    "script, old, named",
    [
        ("run", ["g++", "cmake", "node"], ["g++", "cmake"]),
        ("test", ["g++", "cmake", "node"], ["g++", "cmake", "node"]),
        ("test", ["node"], ["node"]),
    ],
)
def test_tools_that_cannot_be_had_get_one_message(machine, script, old, named):
    machine.put_on_path(NEW | {name: OLD[name] for name in old})
    result = machine.run(f"scripts/{script}")
    assert result.returncode == 1 and machine.installed == []
    assert [name for name in NEEDED if NEEDED[name] in result.stderr] == named
    assert result.stderr.startswith("Penstock needs") and "micromamba" in result.stderr


def test_an_older_node_gets_one_line(tmp_path):
    write_tool(tmp_path / "node", OLD["node"])
    with pytest.raises(pytest.fail.Exception, match=r"^.*Node.js 26 or later, not 25.9.1.$"):
        peers.check_node(tmp_path / "node")


class Checkout:
    """The project in another folder, configured by the real CMake and compiler."""

    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()
        for entry in SOURCE_DIR.iterdir():
            if entry.name != "build":
                (folder / entry.name).symlink_to(entry)
        self.compiler = shlex.quote(self.run('echo "$CXX"').stdout.strip())

    def run(self, script, **env):
        script = f"set -e; source scripts/setup.sh; find_tool gcc; {script}"
        env = os.environ | {"PATH": peers.SEARCH_PATH} | env
        options = {"capture_output": True, "text": True, "timeout": 5 * PATIENCE}
        return subprocess.run(["bash", "-c", script], cwd=self.folder, env=env, **options)

    def is_configured(self, **env):
        return self.run("is_configured release", **env).returncode == 0

    def configure(self, **env):
        result = self.run("configure release -DPENSTOCK_TESTS=ON", **env)
        assert result.returncode == 0 and "Warning" not in result.stderr, result.stderr
        assert self.is_configured(**env)


@pytest.fixture
def checkout(tmp_path):
    return Checkout(tmp_path / "check out")


def test_an_older_gcc_gets_one_line_and_the_scripts_then_configure_afresh(checkout, tmp_path):
    body = f'exec {checkout.compiler} -U__GNUC__ -D__GNUC__=15 "$@"'
    old = write_script(tmp_path / "old/g++", body)
    refused = checkout.run(f"CXX={old} cmake --preset release")
    assert refused.returncode == 1 and refused.stderr.count("CMake Error") == 1
    assert "Penstock needs GCC 16 or later, not GNU 15." in refused.stderr
    assert not checkout.is_configured()
    checkout.configure()


def test_a_moved_checkout_or_tool_is_configured_afresh(checkout, tmp_path):
    ninja = write_script(tmp_path / "other/ninja", f'exec {peers.program("ninja")} "$@"')
    checkout.configure(PATH=f"{ninja.parent}:{peers.SEARCH_PATH}")
    ninja.unlink()
    assert not checkout.is_configured()
    checkout.configure()
    other = write_script(tmp_path / "other/g++", f'exec {checkout.compiler} "$@"')
    assert not checkout.is_configured(CXX=str(other))
    checkout.folder = checkout.folder.rename(tmp_path / "moved")
    assert not checkout.is_configured()
    checkout.configure()


def test_an_active_conda_environment_supplies_no_library(checkout, tmp_path):
    conda = tmp_path / "conda"
    write_script(conda / "bin/pkg-config", "exit 1")
    write_script(conda / "lib/cmake/spdlog/spdlogConfig.cmake", "message(FATAL_ERROR conda)")
    mine = "add_library(CLI11::CLI11 INTERFACE IMPORTED)"
    write_script(tmp_path / "mine/cmake/CLI11Config.cmake", mine)
    checkout.configure(
        PATH=f"{conda}/bin:{peers.SEARCH_PATH}",
        CONDA_PREFIX=str(conda),
        CMAKE_PREFIX_PATH=f"{conda}:{tmp_path}/mine",
        CXXFLAGS=f"-isystem {conda}/include -DMY_OWN_FLAG",
        LDFLAGS=f"-L{conda}/lib",
    )
    rules = (checkout.folder / "build/build.ninja").read_text()
    assert str(conda) not in rules
    assert "mine/cmake/CLI11Config.cmake" in rules and "FLAGS = -DMY_OWN_FLAG" in rules
