// The usage of one counter.

function isExhausted(usage) {
  return usage.banned || usage.remaining === 0;
}

// From 0 to 1.
function fillOf(usage) {
  if (isExhausted(usage)) return 1;
  return usage.limit ? Math.min(1, usage.used / usage.limit) : 0;
}

function describeUse({ used, limit, banned }) {
  // A ban outlasts the count that caused it.
  if (banned) return "Shut out";
  // Only a request can tell this key's plan.
  if (limit === undefined) return `${formatCount(used)} used`;
  return `${formatCount(used)} ${limit === null ? "used, no limit" : `of ${formatCount(limit)}`}`;
}

function describeReset({ used, reset, banned }) {
  if (reset === null) return "in flight";
  if (banned) return `let in again in ${formatDuration(reset)}`;
  return used > 0 ? `resets in ${formatDuration(reset)}` : "nothing used";
}

// The tone and the words for a counter's state.
function describeState(limit, usage, isLimited = isExhausted(usage)) {
  if (!isLimited) return ["good", "Has room"];
  if (limit.dry_run) return ["dry", "Would be limited"];
  return usage.banned ? ["bad", "Banned"] : ["refused", "Limited"];
}

class UsageMeter {
  #slots = fromTemplate("usage");

  constructor(parent) {
    parent.append(this.#slots.root);
  }

  // Without a `usage`, it shows an empty bar.
  show(limit, usage) {
    const { used, bar, reset } = this.#slots;
    setText(used, usage ? describeUse(usage) : "–");
    setText(reset, usage ? describeReset(usage) : "");
    bar.style.width = `${usage ? 100 * fillOf(usage) : 0}%`;
    bar.className = usage && isExhausted(usage) ? describeState(limit, usage)[0] : "allowed";
  }
}
