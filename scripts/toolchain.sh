# shellcheck shell=bash
# Sourced by setup.sh: finds GCC, CMake and Node.js in the versions needed, or gets them.

declare -A tool_name=([gcc]=GCC [cmake]=CMake [node]=Node.js)
declare -A tool_version=([gcc]=16 [cmake]=4.4 [node]=26)
declare -A apt_package=([gcc]=g++-${tool_version[gcc]} [cmake]=cmake [node]=nodejs)
declare -A conda_package=([gcc]=gxx [cmake]=cmake [node]=nodejs)
declare -A tool_commands=([gcc]="g++ gcc-ar gcc-ranlib" [cmake]="cmake ctest cpack" [node]=node)

# Only the commands that PATH lacked are in here, so nothing else of the user's is hidden.
toolchain=${root:?}/build/toolchain
export PATH="$toolchain/bin:$PATH"

# drop_conda_entries SEPARATOR VARIABLE...
drop_conda_entries() {
  local IFS=$1 variable entry entries kept
  shift
  for variable; do
    [[ ${!variable-} == *"$CONDA_PREFIX"* ]] || continue
    read -ra entries <<<"${!variable//-isystem /-isystem}"
    kept=()
    for entry in "${entries[@]}"; do [[ $entry == *"$CONDA_PREFIX"* ]] || kept+=("$entry"); done
    export "$variable=${kept[*]}"
  done
}

# An active conda environment may supply the tools, but it also points to libraries of its own.
if [[ -n ${CONDA_PREFIX-} ]]; then
  drop_conda_entries : CMAKE_PREFIX_PATH PKG_CONFIG_PATH
  drop_conda_entries ' ' CXXFLAGS LDFLAGS
fi

# at_least VERSION MINIMUM
at_least() { printf '%s\n' "$2" "$1" | sort --check=quiet --version-sort; }

# version_of COMMAND: prints nothing if there is no such command.
version_of() {
  "$1" --version 2>/dev/null | sed -nE '1s/\([^)]*\)//g; 1s/(.*[ v])?([0-9]+(\.[0-9]+)+).*/\2/p' || true
}

# A GCC with a sysroot of its own, as in a conda environment, cannot see the system's libraries.
is_usable_gcc() {
  local sysroot
  sysroot=$("$1" -print-sysroot 2>/dev/null) && [[ ${sysroot:-/} == / ]] &&
    at_least "$(version_of "$1")" "${tool_version[gcc]}"
}

# CMake learns of the compiler through CXX.
find_gcc() {
  local compiler compilers
  mapfile -t compilers < <(type -ap -- "${CXX:-c++}" g++ "${apt_package[gcc]}")
  for compiler in "${compilers[@]}"; do
    is_usable_gcc "$compiler" || continue
    if [[ -n ${CXX-} && ! $(command -v -- "$CXX") -ef $compiler ]]; then
      echo "Using $compiler, since CXX ($CXX) does not name a usable GCC ${tool_version[gcc]}." >&2
    fi
    CXX=$(realpath --no-symlinks "$compiler")
    export CXX
    return
  done
  return 1
}

# find_tool TOOL: whether PATH has it, new enough.
find_tool() {
  hash -r
  if [[ $1 == gcc ]]; then find_gcc; else at_least "$(version_of "$1")" "${tool_version[$1]}"; fi
}

distribution_has() {
  local version
  have apt-get || return 1
  update_package_lists
  # apt takes a name that it does not know for a pattern, so the name in its answer is compared.
  version=$(apt-cache show --no-all-versions "${apt_package[$1]}" 2>/dev/null |
    awk -v wanted="${apt_package[$1]}" '$1 == "Package:" {name = $2}
                                        $1 == "Version:" && name == wanted {print $2}')
  at_least "${version#*:}" "${tool_version[$1]}"
}

# link_commands TOOL FOLDER
link_commands() {
  local command
  mkdir -p "$toolchain/bin"
  for command in ${tool_commands[$1]}; do ln -sf "$2/$command" "$toolchain/bin"; done
}

get_from_distribution() {
  apt_install "${apt_package[$1]}"
  # An older copy may come before /usr/bin on PATH.
  find_tool "$1" || link_commands "$1" /usr/bin
}

# micromamba's own installer sets MAMBA_EXE, and need not put it on PATH.
find_micromamba() { command -v micromamba || command -v "${MAMBA_EXE-}"; }

# Each tool has a folder of its own. CMake and Node.js bring their own OpenSSL, zlib and others,
# which the compiler must not find.
get_from_conda_forge() {
  echo "Getting ${tool_name[$1]} ${tool_version[$1]} from conda-forge into build/toolchain" >&2
  rm -rf "${toolchain:?}/$1"
  "$(find_micromamba)" create --yes --quiet --prefix "$toolchain/$1" --override-channels \
    --channel conda-forge "${conda_package[$1]}=${tool_version[$1]}" >&2
  link_commands "$1" "../$1/bin"
  if [[ $1 == gcc ]]; then use_system_libraries; fi
}

# conda-forge's GCC is set up to build against conda's libraries: by its specs file, and its sysroot.
use_system_libraries() {
  rm -f "$toolchain"/gcc/lib/gcc/*/*/specs "$toolchain/bin/g++"
  cat >"$toolchain/bin/g++" <<'END'
#!/bin/sh
exec "${0%/*}/../gcc/bin/g++" --sysroot=/ "$@"
END
  chmod +x "$toolchain/bin/g++"
}

report_missing() {
  local tool
  echo "Penstock needs newer tools than PATH or this system's packages have:"
  for tool; do echo "  ${tool_name[$tool]} ${tool_version[$tool]} or later"; done
  echo "Put them on PATH, or install micromamba and run this again: it will then get them from"
  echo "conda-forge, into build/toolchain. See https://mamba.readthedocs.io for micromamba."
}

# require_tools TOOL...   where a tool is gcc, cmake or node. If one cannot be had, none is installed.
require_tools() {
  local tool from_distribution=() from_conda_forge=()
  for tool; do
    if find_tool "$tool"; then continue; fi
    if distribution_has "$tool"; then from_distribution+=("$tool"); else from_conda_forge+=("$tool"); fi
  done
  if ((${#from_conda_forge[@]})); then
    if ! find_micromamba >/dev/null; then
      report_missing "${from_conda_forge[@]}" >&2
      exit 1
    fi
    if have apt-get; then install_packages ca-certificates; fi
  fi
  for tool in "${from_distribution[@]}"; do get_from_distribution "$tool"; done
  for tool in "${from_conda_forge[@]}"; do get_from_conda_forge "$tool"; done
  for tool in "${from_distribution[@]}" "${from_conda_forge[@]}"; do
    find_tool "$tool" && continue
    echo "${tool_name[$tool]} ${tool_version[$tool]} was installed, but does not run here." >&2
    exit 1
  done
}

# What Clang needs in order to use the standard library of the GCC in CXX.
gcc_install_dir_flag() { echo "--gcc-install-dir=$(dirname "$("$CXX" -print-libgcc-file-name)")"; }
