// The state of the gateway and of what it depends on, with anything wrong first.

const STORE_FAILURE_EFFECTS = {
  local: "Each gateway counts on its own until it is back.",
  allow: "Shared limits admit everything until it is back.",
  deny: "Requests that meet a shared limit get 503 until it is back.",
};
const TONES_BY_URGENCY = ["good", "refused", "bad"];

class HealthPanel {
  #list = new PagedList(byId("health"), {
    template: "health-row",
    pageSize: 10,
    fill(row, { name, tone, state, detail = "" }) {
      setText(row.name, name);
      setIndicator(row.state, tone, state);
      setText(row.detail, detail);
    },
  });

  show(status) {
    const checks = [...gatewayChecks(status), ...status.upstreams.map(upstreamCheck)];
    const rows = checks.map((check) => ({ id: check.name, ...check }));
    this.#list.show(ranked(rows, ({ tone }) => [TONES_BY_URGENCY.indexOf(tone)]));
  }
}

function stateOf(isHealthy, healthy, unhealthy) {
  return isHealthy ? { tone: "good", state: healthy } : { tone: "bad", state: unhealthy };
}

function* gatewayChecks(status) {
  const { reload, store, saving, connections, max_connections: most } = status;
  yield { name: "Uptime", tone: "good", state: formatDuration(status.now - status.started) };
  yield {
    name: "Config",
    ...stateOf(reload.ok, `Loaded ${formatTime(reload.time)}`, "Has errors"),
  };
  yield {
    name: "Connections",
    tone: connections < 0.9 * most ? "good" : "refused",
    state: `${formatCount(connections)} of ${formatCount(most)}`,
  };
  if (store) {
    const past = `${plural(store.outages, "outage")}, ${plural(store.fallbacks, "request")} decided without it`;
    yield { name: "Store", ...stateOf(store.up, "Up", "Down"), detail: store.outages ? past : "" };
  }
  if (saving !== null) yield { name: "State file", ...stateOf(saving, "Saving", "Not saving") };
  if (status.dropped_log_lines > 0) {
    const state = `${plural(status.dropped_log_lines, "line")} dropped`;
    yield { name: "Access log", tone: "refused", state };
  }
}

function upstreamCheck({ name, servers }) {
  const down = servers.filter((server) => !server.up).map((server) => server.url);
  const up = servers.length - down.length;
  const check = { name: `Upstream ${name}`, ...stateOf(up > 0, "Up", "Down") };
  if (servers.length === 1) return check;
  return {
    ...check,
    tone: up > 0 && down.length ? "refused" : check.tone,
    state: `${up} of ${servers.length} up`,
    detail: down.length ? `Down: ${down.join(", ")}` : "",
  };
}
