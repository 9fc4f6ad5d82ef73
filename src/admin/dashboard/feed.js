// Polls the gateway, and tracks whether its last answer is still current.

const POLL_MS = 1000;
// A long list of limits is fetched less often: a second later for each thousand, up to five.
const LIMITS_PER_SECOND = 1000;
const MAX_PAUSE_SECONDS = 5;
// The API lists clients for this many limits. A few others are asked about one by one.
const LIMITS_WITH_LISTS = 100;
const MAX_EXTRA_CALLS = 10;

class Feed {
  status = null;
  // When `status` came, in epoch seconds on the browser's clock.
  answeredAt = null;
  failure = null;
  limitsFailure = null;
  hasRestarted = false;

  #api;
  #listener;
  #limitsDueAt = 0;
  #isWanted = false;
  #wake = () => {};

  // The listener has onStatus(status, isContinuous), onLimits(now, limits) and onPolled(), and
  // limitsInView(), which names the limits whose clients it needs.
  constructor(api, listener) {
    this.#api = api;
    this.#listener = listener;
  }

  get isLocked() {
    return this.failure?.status === 401;
  }

  // Asks for everything again, as soon as any poll under way has ended.
  refresh() {
    this.#isWanted = true;
    this.#wake();
  }

  async run() {
    for (;;) {
      const began = performance.now();
      if (this.#isWanted) this.#limitsDueAt = 0;
      this.#isWanted = false;
      await this.#poll().catch(reportError);
      if (this.#isWanted) continue;
      await new Promise((resolve) => {
        this.#wake = resolve;
        if (!this.isLocked) setTimeout(resolve, began + POLL_MS - performance.now());
      });
    }
  }

  async #poll() {
    await this.#pollStatus();
    // A hidden tab keeps its charts going, which is the cheap part.
    const wantsLimits = !document.hidden && performance.now() >= this.#limitsDueAt;
    if (!this.failure && wantsLimits) await this.#pollLimits();
    this.#listener.onPolled();
  }

  async #pollStatus() {
    try {
      const status = await this.#api.status();
      const isNewProcess = this.status !== null && status.started !== this.status.started;
      this.#listener.onStatus(status, !isNewProcess && !this.failure);
      this.hasRestarted ||= isNewProcess;
      this.status = status;
      this.answeredAt = Date.now() / 1000;
      this.failure = null;
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
      this.failure = error;
    }
  }

  async #pollLimits() {
    try {
      const limits = await this.#api.limits();
      if (limits.length > LIMITS_WITH_LISTS) await this.#addMissingLists(limits);
      const pause = Math.min(Math.floor(limits.length / LIMITS_PER_SECOND), MAX_PAUSE_SECONDS);
      this.#limitsDueAt = performance.now() + 1000 * pause;
      this.#listener.onLimits(this.status.now, limits);
      this.limitsFailure = null;
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
      this.limitsFailure = error;
    }
  }

  async #addMissingLists(limits) {
    const byName = new Map(limits.map((limit) => [limit.name, limit]));
    const lacksLists = (limit) =>
      limit?.admitted + limit?.refused > 0 && !limit.busiest.length && !limit.usage;
    const lacking = this.#listener
      .limitsInView()
      .map((name) => byName.get(name))
      .filter(lacksLists);
    const complete = async (limit) => Object.assign(limit, ...(await this.#api.limits(limit.name)));
    await Promise.all(lacking.slice(0, MAX_EXTRA_CALLS).map(complete));
  }
}
