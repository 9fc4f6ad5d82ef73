"""How each contestant is set up for a row. The peers are tuned as their manuals advise.

Each function writes a config and returns the command, or None if the contestant cannot do the work.
"""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from processes import Command
from rows import PERIOD_SECONDS, Figure, Limit, Protocol, Row

JWT_SECRET = "a-secret-that-is-only-for-the-benchmark"
MOST_CONNECTIONS = 8000


@dataclass(frozen=True)
class Site:
    build: Path
    folder: Path
    # A certificate followed by its key.
    certificate: Path
    port: int
    origin_port: int
    redis_port: int
    admin_port: int

    @property
    def log(self) -> Path:
        """Takes the gateway's standard output and errors."""
        return self.folder / "log"

    @property
    def access_log(self) -> Path:
        return self.folder / "access.log"

    def write(self, name: str, text: str) -> Path:
        (self.folder / name).write_text(text)
        return self.folder / name


def route_paths(row: Row) -> list[str]:
    return ["/"] if row.routes == 1 else [f"/service-{number}/" for number in range(row.routes)]


def listed_clients(row: Row) -> list[dict[str, object]]:
    """With the keys that load.lua goes round."""
    numbers = range(1_000_000_000, 1_000_000_000 + row.key_count)
    return [{"name": f"client-{number}", "keys": [f"customer-{number}"]} for number in numbers]


def penstock(row: Row, site: Site) -> Command:
    key = {"per": "jwt:sub", "missing": "reject"} if row.jwt else {"per": "header:X-API-Key"}
    if row.listed:
        key = {"per": "client"}
    limits = {
        f"limit-{index}": {"rate": f"{limit.count}/{limit.period}", **key}
        for index, limit in enumerate(row.limits)
    }
    address = f"127.0.0.1:{site.port}"
    tls = {"cert": str(site.certificate), "key": str(site.certificate)}
    scheme = "h2c" if row.protocol is Protocol.GRPC else "http"
    config = {
        "listen": {"address": address, "tls": tls} if row.tls else address,
        "upstream": f"{scheme}://127.0.0.1:{site.origin_port}",
        "workers": row.workers,
        "limits": limits,
        "routes": [{"path": path, "limits": list(limits)} for path in route_paths(row)],
    }
    if row.jwt:
        config["jwt"] = {"secret": JWT_SECRET}
    if row.listed:
        clients = site.write("clients.json", json.dumps(listed_clients(row)))
        config["clients"] = {"key": "header:X-API-Key", "file": str(clients), "unknown": "reject"}
    if row.access_log:
        config["log"] = {"access": str(site.access_log)}
    if row.scraped:
        config["admin"] = f"127.0.0.1:{site.admin_port}"
    if row.redis:
        # A round that is decided without Redis would not count, so none may time out.
        url = f"redis://127.0.0.1:{site.redis_port}"
        config["store"] = {"url": url, "timeout": "5s", "on_failure": "deny"}
    if row.figure is Figure.BYTES_PER_KEY:
        # The peers keep their counters in memory only.
        config["state_dir"] = "none"
    file = site.write("routes.yaml", json.dumps(config, indent=1))
    return [site.build / "penstock", "run", "-c", file]


def nginx_rate(limit: Limit) -> str:
    if limit.period == "s":
        return f"{limit.count}r/s"
    return f"{max(1, limit.count * 60 // PERIOD_SECONDS[limit.period])}r/m"


def nginx_with_redis(row: Row, site: Site) -> tuple[str, str]:
    """The modules to load, and a limiter that calls one script per request on a pooled connection."""
    modules = "usr/lib/nginx/modules"
    root = site.build.resolve() / "peers"
    if not (root / modules / "ngx_http_lua_module.so").exists():
        root = Path("/")
    [limit] = row.limits
    script = (
        "local count = redis.call('INCR', KEYS[1]) "
        "if count == 1 then redis.call('EXPIRE', KEYS[1], ARGV[1]) end return count"
    )
    loading = f"""
        load_module {root / modules}/ndk_http_module.so;
        load_module {root / modules}/ngx_http_lua_module.so;"""
    limiting = f"""
            lua_package_path "{root / 'usr/share/lua/5.1'}/?.lua;;";
            access_by_lua_block {{
                local redis = require("nginx.redis"):new()
                assert(redis:connect("127.0.0.1", {site.redis_port}))
                local key, period = ngx.var.http_x_api_key, {PERIOD_SECONDS[limit.period]}
                local count = redis:evalsha("{hashlib.sha1(script.encode()).hexdigest()}", 1, key, period)
                    or assert(redis:eval("{script}", 1, key, period))
                redis:set_keepalive(600000, 256)
                if count > {limit.count} then return ngx.exit(429) end
            }}"""
    return loading, limiting


def nginx(row: Row, site: Site) -> Command | None:
    if row.jwt:
        return None
    loading, limiting = nginx_with_redis(row, site) if row.redis else ("", "")
    for index, limit in enumerate(() if row.redis else row.limits):
        size = "512m" if row.new_keys else "1m"
        burst = f"burst={limit.count - 1} nodelay" if limit.count > 1 else ""
        limiting += f"""
            limit_req_zone $http_x_api_key zone=limit{index}:{size} rate={nginx_rate(limit)};
            limit_req zone=limit{index} {burst};"""
    forward = "grpc_pass origin" if row.protocol is Protocol.GRPC else "proxy_pass http://origin"
    locations = "\n".join(f"location {path} {{ {forward}; }}" for path in route_paths(row))
    connection = 'proxy_set_header Connection "";'
    if row.protocol is Protocol.WEBSOCKET:
        connection = "proxy_set_header Connection upgrade; proxy_set_header Upgrade $http_upgrade;"
    options = " ssl" * row.tls + " http2" * (row.protocol in (Protocol.HTTP2, Protocol.GRPC))
    access_log = f"{site.access_log} combined buffer=64k flush=1s" if row.access_log else "off"
    temporary = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    config = f"""
        {loading}
        daemon off;
        pid nginx.pid;
        error_log stderr emerg;
        worker_processes {row.workers};
        events {{ worker_connections {MOST_CONNECTIONS}; }}
        http {{
            {" ".join(f"{kind}_temp_path {kind};" for kind in temporary)}
            access_log {access_log};
            keepalive_requests 1000000000;
            keepalive_timeout 600s;
            {limiting}
            limit_req_status 429;
            client_max_body_size 0;
            client_body_buffer_size 128k;
            proxy_request_buffering off;
            proxy_buffer_size 128k;
            proxy_buffers 4 128k;
            proxy_max_temp_file_size 0;
            proxy_http_version 1.1;
            {connection}
            ssl_protocols TLSv1.2 TLSv1.3;
            ssl_session_cache shared:sessions:10m;
            ssl_certificate {site.certificate};
            ssl_certificate_key {site.certificate};
            upstream origin {{
                server 127.0.0.1:{site.origin_port};
                keepalive 256;
                keepalive_requests 1000000000;
            }}
            server {{
                listen 127.0.0.1:{site.port}{options} reuseport backlog=4096;
                {locations}
            }}
        }}
    """
    luajit = next(site.build.resolve().glob("peers/usr/lib/*/libluajit-5.1.so.2"), None)
    environment = ["env", f"LD_LIBRARY_PATH={luajit.parent}"] if luajit and row.redis else []
    file = site.write("nginx.conf", config)
    return [*environment, "nginx", "-e", "stderr", "-p", site.folder, "-c", file]


def haproxy(row: Row, site: Site) -> Command | None:
    if row.redis:
        return None
    rules, tables, key = [], [], "req.fhdr(x-api-key)"
    if row.routes > 1:
        routes = site.write("routes.map", "".join(f"{path} 1\n" for path in route_paths(row)))
        rules.append(f"deny deny_status 404 unless {{ path,map_beg({routes}) -m found }}")
    if row.jwt:
        rules.append(f'deny unless {{ http_auth_bearer,jwt_verify("HS256","{JWT_SECRET}") 1 }}')
        key = "http_auth_bearer,jwt_payload_query('$.sub')"
    for index, limit in enumerate(row.limits):
        period = f"{PERIOD_SECONDS[limit.period]}s"
        tables.append(
            f"backend limit{index}\n"
            f"stick-table type string len 32 size 10m expire {period} store http_req_rate({period})"
        )
        rules.append(f"track-sc{index} {key} table limit{index}")
        rules.append(f"return status 429 if {{ sc_http_req_rate({index}) gt {limit.count} }}")
    h2c = "proto h2" if row.protocol is Protocol.GRPC else ""
    tls = f"ssl crt {site.certificate} alpn h2,http/1.1" if row.tls else ""
    newline = "\n"
    logging = ""
    if row.access_log:
        # HAProxy opens no log files. Its standard output is the way to one that needs no daemon.
        site.access_log.symlink_to(site.log)
        logging = "log stdout format raw local0\noption httplog"
    config = f"""
        global
            nbthread {row.workers}
            maxconn {MOST_CONNECTIONS}
            tune.bufsize {131072 if row.large_bodies else 16384}
        defaults
            mode http
            {logging}
            timeout connect 5s
            timeout client 600s
            timeout server 600s
        frontend gateway
            bind 127.0.0.1:{site.port} {tls} {h2c}
            {newline.join(f"http-request {rule}" for rule in rules)}
            default_backend origin
        backend origin
            http-reuse always
            server origin 127.0.0.1:{site.origin_port} {h2c}
        {newline.join(tables)}
    """
    return ["haproxy", "-db", "-f", site.write("haproxy.cfg", config.rstrip() + "\n")]


def floor(row: Row, site: Site) -> Command | None:
    relays = row.protocol in (Protocol.HTTP1, Protocol.WEBSOCKET) and not row.tls
    does_more = row.redis or row.access_log
    if not relays or does_more or row.reconnects or row.workers > 1 or row.population:
        return None
    origin = [site.origin_port] if row.status == 200 else []
    return [site.build / "bench_floor", site.port, *origin]


CONTESTANTS: dict[str, Callable[[Row, Site], Command | None]] = {
    "penstock": penstock,
    "nginx": nginx,
    "haproxy": haproxy,
    "floor": floor,
}
PEERS = ("nginx", "haproxy")
