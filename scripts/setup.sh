# shellcheck shell=bash disable=SC2034
# Sourced by the other scripts: the packages that each job needs, and how to install and build.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

# PACKAGE=COMMAND is installed only if the command is missing, so that a copy from elsewhere stays.
# GCC, CMake and Node.js are in toolchain.sh. GCC runs make to optimise on several cores as it links.
build_packages=(
  binutils libc6-dev make=make ninja-build=ninja pkgconf tzdata
  libyaml-cpp-dev libspdlog-dev libcli11-dev libcctz-dev libsodium-dev libsqlite3-dev
  libssl-dev libnghttp2-dev libutf8proc-dev zlib1g-dev libhiredis-dev
)
test_packages=(
  catch2 python3-pytest python3-pytest-xdist python3-pytest-timeout python3-jsonschema
  python3-cryptography python3-jwt python3-h2 python3-grpcio python3-websockets python3-redis
  python3-yaml redis-tools=redis-check-rdb
  curl=curl wrk=wrk nghttp2-client=h2load
)
bench_packages=(
  catch2 python3 openssl=openssl wrk=wrk nghttp2-client=h2load nghttp2-server=nghttpd
  redis-tools=redis-check-rdb
)
deb_packages=(dpkg-dev file)
lint_packages=(catch2 clang-format-22 clang-tidy-22 shellcheck=shellcheck mypy black python3-pytest)
fuzz_packages=(catch2 clang-22 libclang-rt-22-dev llvm-22)
# Installing these would start a service, so they are only unpacked, under build/peers.
server_packages=(nginx haproxy)
# And these would install nginx. Its Lua is made for OpenResty's LuaJIT, which would replace wrk's.
nginx_lua_packages=(
  libnginx-mod-http-lua libnginx-mod-http-ndk lua-resty-core lua-resty-lrucache lua-nginx-redis
  libluajit2-5.1-2
)

# Debian 12's default Boost is too old.
if grep -qs '^12' /etc/debian_version; then
  build_packages+=(libboost1.81-dev libboost-json1.81-dev libboost-url1.81-dev)
else
  build_packages+=(libboost-dev libboost-json-dev libboost-url-dev)
fi

# Ubuntu has Chromium only as a snap. Without one, the dashboard's tests are skipped.
if grep -qs '^ID=debian' /etc/os-release; then
  test_packages+=(chromium=chromium chromium-driver=chromedriver python3-selenium)
fi

export PATH="$PATH:/usr/sbin:$root/build/peers/usr/sbin:$root/build/peers/usr/bin"

# shellcheck source=scripts/toolchain.sh
source "$root/scripts/toolchain.sh"

have() { command -v "$1" >/dev/null; }

if have ccache; then export CMAKE_CXX_COMPILER_LAUNCHER=ccache; fi

as_root() {
  if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

is_installed() {
  if [[ $1 == *=* ]]; then
    have "${1#*=}"
  else
    [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$1" 2>/dev/null) =~ (^|$'\n')installed ]]
  fi
}

# One source that is out of reach makes this fail, and apt says so. The other lists are still good.
update_package_lists() {
  [[ -v package_lists_updated ]] || as_root apt-get update -qq >&2 || true
  package_lists_updated=yes
}

apt_install() {
  echo "Installing: $*" >&2
  update_package_lists
  as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qy --no-install-recommends --no-remove "$@" >&2
}

install_packages() {
  local entry missing=()
  if ! have apt-get; then
    echo "No apt here, so nothing is installed. Under Debian's names, this needs: ${*%=*}" >&2
    return
  fi
  for entry in "$@"; do
    is_installed "$entry" || missing+=("${entry%=*}")
  done
  if ((${#missing[@]})); then apt_install "${missing[@]}"; fi
}

unpack() {
  echo "Unpacking $* into build/peers" >&2
  mkdir -p "$root/build/peers"
  (cd "$root/build/peers" && apt-get download -qq "$@" &&
    for archive in *.deb; do dpkg -x "$archive" . && rm "$archive"; done) >&2
}

unpack_nginx_lua() {
  if ! have apt-get || [[ -d $root/build/peers/usr/share/doc/libluajit2-5.1-2 ]]; then return; fi
  update_package_lists
  unpack "${nginx_lua_packages[@]}"
}

unpack_servers() {
  local server libraries
  for server in "${server_packages[@]}"; do
    if have "$server" || ! have apt-get; then continue; fi
    update_package_lists
    mapfile -t libraries < <(apt-cache depends "$server" | awk '/^ *Depends: lib/ {print $2}')
    install_packages "${libraries[@]}"
    unpack "$server"
  done
  # The redis-server package is a service, and this link to a program of redis-tools.
  if ! have redis-server && have redis-check-rdb; then
    mkdir -p "$root/build/peers/usr/sbin"
    ln -sf "$(command -v redis-check-rdb)" "$root/build/peers/usr/sbin/redis-server"
  fi
}

# Before Debian 13, promtool is part of the prometheus package, which is a service.
unpack_promtool() {
  if have promtool || ! have apt-get; then return; fi
  update_package_lists
  if apt-cache show promtool 2>/dev/null | grep '^Filename:' >/dev/null; then
    unpack promtool
  else
    unpack prometheus
  fi
}

build_folder() {
  if [[ $1 == release ]]; then echo "$root/build"; else echo "$root/build/$1"; fi
}

# cached PRESET VARIABLE
cached() { sed -n "s/^$2:[A-Z]*=//p" "$(build_folder "$1")/CMakeCache.txt" 2>/dev/null; }

# is_configured PRESET: whether that was done in this checkout, with the present tools.
is_configured() {
  [[ -f $(build_folder "$1")/build.ninja && $(cached "$1" CMAKE_HOME_DIRECTORY) -ef $root &&
    -x $(cached "$1" CMAKE_COMMAND) && -x $(cached "$1" CMAKE_MAKE_PROGRAM) &&
    $(cached "$1" CMAKE_CXX_COMPILER) -ef $(command -v "$CXX") &&
    $(cached "$1" PENSTOCK_TOOLCHAIN) == "$(version_of cmake) $(version_of "$CXX")" ]]
}

# configure PRESET [CMAKE OPTION]...
configure() {
  local options=(--log-level=WARNING)
  # CMake would keep to the compiler that it found the first time.
  is_configured "$1" || options+=(--fresh)
  (cd "$root" && cmake "${options[@]}" --preset "$@") >&2
}

# build PRESET [TARGET]...
build() {
  local preset=$1
  shift
  (cd "$root" && cmake --build --preset "$preset" --parallel "$(nproc)" --target "${@:-all}") >&2
}
