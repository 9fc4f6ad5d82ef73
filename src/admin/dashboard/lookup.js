// Looks up any key of any limit, and keeps the answer current.

class LookupPanel {
  #api;
  #limits = new Map();
  #select = byId("lookup-limit");
  #result = slotsOf(byId("lookup-result"));
  #meter = new UsageMeter(this.#result.usage);
  #fields = [];
  #per = null;
  // What was asked for, as {limit, keys}; the answer makes it a whole counter.
  #counter = null;

  constructor(api, { onReset }) {
    this.#api = api;
    const form = byId("lookup").querySelector("form");
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      this.#submit();
    });
    // An answer for one key must not stand under the name of another.
    form.addEventListener("input", () => this.#clear());
    this.#select.addEventListener("change", () => this.#showFields());
    this.#result.reset.addEventListener("click", () => onReset(this.#counter));
  }

  record(limits) {
    const isSame =
      limits.length === this.#limits.size && limits.every(({ name }) => this.#limits.has(name));
    this.#limits = new Map(limits.map((limit) => [limit.name, limit]));
    byId("lookup").hidden = limits.length === 0;
    if (!isSame) this.#listLimits();
    this.#showFields();
  }

  async refresh() {
    if (this.#counter?.usage) await this.#ask(this.#counter);
  }

  #listLimits() {
    const chosen = this.#select.value;
    const names = [...this.#limits.keys()].sort(new Intl.Collator("en", { numeric: true }).compare);
    this.#select.replaceChildren(...names.map((name) => new Option(name, name)));
    if (this.#limits.has(chosen)) {
      this.#select.value = chosen;
    } else {
      this.#select.value = names.find((name) => this.#limits.get(name).per !== "all") ?? names[0];
      this.#clear();
    }
  }

  // One field for each part of the limit's key.
  #showFields() {
    const limit = this.#limits.get(this.#select.value);
    if (!limit) return;
    setText(byId("lookup-hint"), limit.description);
    if (limit.per === this.#per) return;
    this.#per = limit.per;
    this.#clear();
    const typed = this.#fields.map(({ input }) => input.value);
    const parts = limit.per === "all" ? [] : limit.per.split("+");
    this.#fields = parts.map((part, index) => {
      const field = fromTemplate("key-field");
      field.label.textContent = describeKeyPart(part);
      field.input.value = typed[index] ?? "";
      // The first alone will do, when it holds a handle.
      field.input.required = index === 0;
      return field;
    });
    byId("lookup-keys").replaceChildren(...this.#fields.map(({ root }) => root));
  }

  async #submit() {
    const limit = this.#limits.get(this.#select.value);
    const keys = this.#fields.map(({ input }) => input.value.trim());
    const counter = { limit, keys: keys.slice(1).some(Boolean) ? keys : keys.slice(0, 1) };
    this.#counter = counter;
    if (await this.#ask(counter)) {
      byId("lookup-spoken").textContent = `${counter.label}: ${describeUse(counter.usage)}`;
    }
  }

  // Returns whether an answer is now shown.
  async #ask(counter) {
    const { limit, keys } = counter;
    const answer = await this.#api.usage(limit.name, keys).catch((error) => error);
    if (counter !== this.#counter) return false;
    const hasFailed = answer instanceof Error;
    setText(byId("lookup-error"), hasFailed ? answer.message : "");
    this.#result.root.hidden = hasFailed;
    if (hasFailed) return false;
    Object.assign(counter, counterOf(limit, keys, answer));
    setText(this.#result.key, counter.label);
    setIndicator(this.#result.state, ...describeState(limit, answer));
    this.#meter.show(limit, answer);
    this.#result.reset.setAttribute("aria-label", `Reset ${counter.label} on ${limit.name}`);
    return true;
  }

  #clear() {
    this.#counter = null;
    this.#result.root.hidden = true;
    byId("lookup-error").textContent = "";
  }
}

// "header:x-api-key" gives "Header x-api-key".
function describeKeyPart(part) {
  if (/^ip\b/.test(part)) return "IP address";
  if (part === "client") return "Client's name or key";
  return part[0].toUpperCase() + part.slice(1).replace(":", " ").replace(/^wt /, "WT ");
}
