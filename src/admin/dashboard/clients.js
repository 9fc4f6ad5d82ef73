// Who is being limited, and who is busiest, across all limits.

// A counter with a short period has room again at most readings, so a client still counts as
// limited for this long after a refusal.
const LIMITED_SECONDS = 10;
const RECENT_SECONDS = 300;

class ClientsPanel {
  #list;
  #onChange;
  #clients = new Map();
  #recordedAt = 0;
  // The name of the one limit whose clients are shown, or null for all.
  scope = null;

  constructor({ onReset, onChange }) {
    this.#onChange = onChange;
    this.#list = new PagedList(byId("clients"), {
      template: "client-row",
      pageSize: 6,
      prepare(row) {
        row.meter = new UsageMeter(row.usage);
        row.reset.addEventListener("click", () => onReset(row.item));
      },
      fill: fillClientRow,
    });
    byId("clients").addEventListener("change", onChange);
    byId("scope").addEventListener("click", () => this.showOnly(null));
  }

  // Those whom a limit is refusing now.
  get limited() {
    return [...this.#clients.values()].filter(
      ({ limit, isLimited }) => isLimited && !limit.dry_run,
    );
  }

  record(now, limits) {
    // Against an old reading, a higher count would not say when the refusals came.
    const before = now - this.#recordedAt < LIMITED_SECONDS ? this.#clients : new Map();
    this.#recordedAt = now;
    this.#clients = new Map();
    for (const counter of limits.flatMap(countersOf)) {
      const { id, usage } = counter;
      const last = before.get(id);
      const refusedAt = usage.refused > last?.usage.refused ? now : last?.refusedAt;
      const isLimited =
        now - refusedAt < LIMITED_SECONDS || (usage.refused > 0 && isExhausted(usage));
      // The API's lists forget old refusals by themselves, but the totals for everyone do not.
      const isRecent = counter.keys.length > 0 || isLimited || now - refusedAt < RECENT_SECONDS;
      this.#clients.set(id, { ...counter, refusedAt, isLimited, isRecent });
    }
  }

  // Refusals from before a reset no longer say that the client is limited.
  forget({ id }) {
    this.#clients.delete(id);
  }

  showOnly(limit) {
    this.scope = limit?.name ?? null;
    if (limit) byId(limit.most_refused.length ? "most-refused" : "busiest").checked = true;
    byId("scope").hidden = !limit;
    byId("scope").textContent = `Only ${this.scope}`;
    byId("clients-title").focus();
    this.#onChange();
  }

  show(filter) {
    const clients = [...this.#clients.values()].filter(
      ({ limit, label }) =>
        (this.scope === null || limit.name === this.scope) && matches(filter, label, limit.name),
    );
    const noMatch = filter && "No listed client matches the filter. You can look up any key.";
    if (byId("busiest").checked) {
      const busiest = ranked(
        clients.filter(({ keys }) => keys.length > 0),
        ({ usage }) => [usage.requests],
      );
      this.#list.show(busiest, noMatch || "No client has been counted lately.");
    } else {
      const refused = ranked(
        clients.filter(({ usage, isRecent }) => isRecent && usage.refused > 0),
        ({ limit, usage, isLimited }) => [!limit.dry_run, isLimited, usage.refused],
      );
      this.#list.show(refused, noMatch || "Nobody has been refused lately.");
    }
  }
}

function fillClientRow(row, { limit, label, keys, usage, isLimited }) {
  setText(row.key, label);
  setIndicator(row.state, ...describeState(limit, usage, isLimited || isExhausted(usage)));
  setText(row.limit, limit.name);
  setText(row.description, limit.description);
  row.meter.show(limit, usage);
  setText(row.requests, keys.length ? formatCount(usage.requests) : "–");
  setRefusals(row.refused, limit, keys.length ? usage.refused : null);
  row.reset.setAttribute("aria-label", `Reset ${label} on ${limit.name}`);
}

function setRefusals(cell, limit, count) {
  setText(cell, count === null ? "–" : formatCount(count));
  cell.dataset.label = limit.dry_run ? "would be refused" : "refused";
  cell.classList.toggle("dry", limit.dry_run);
  cell.classList.toggle("refused", !limit.dry_run && count > 0);
}
