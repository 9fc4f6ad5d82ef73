// Calls to the admin API.

const TOKEN_ITEM = "penstock-token";
const TIMEOUT_MS = 5000;

// `status` is 0 when no answer came.
class ApiError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

class Api {
  // The page's own path is the API's prefix, even when a proxy serves it without the final slash.
  #base = `${location.origin}${location.pathname.replace(/\/?$/, "/")}api/`;
  #token = null;

  constructor() {
    try {
      this.#token = sessionStorage.getItem(TOKEN_ITEM);
    } catch {
      // The browser blocks storage, so the token lasts only as long as the page.
    }
  }

  get hasToken() {
    return this.#token !== null;
  }

  useToken(token) {
    this.#token = token;
    try {
      sessionStorage.setItem(TOKEN_ITEM, token);
    } catch {
      // As above.
    }
  }

  status() {
    return this.#call("GET", "status");
  }

  async limits(name) {
    return (await this.#call("GET", "limits", name === undefined ? [] : [["limit", name]])).limits;
  }

  // `keys` has one item for each part of the limit's key, or one handle, or none for `per: all`.
  usage(limit, keys, method = "GET") {
    return this.#call(method, "usage", [["limit", limit], ...keys.map((key) => ["key", key])]);
  }

  reset(limit, keys) {
    return this.usage(limit, keys, "DELETE");
  }

  reload() {
    return this.#call("POST", "reload");
  }

  async #call(method, path, parameters = []) {
    const query = parameters.map(([name, value]) => `${name}=${encodeURIComponent(value)}`);
    let response, text;
    try {
      response = await fetch(this.#base + path + (query.length ? `?${query.join("&")}` : ""), {
        method,
        headers: this.hasToken ? { Authorization: `Bearer ${this.#token}` } : {},
        cache: "no-store",
        signal: AbortSignal.timeout(TIMEOUT_MS),
      });
      text = await response.text();
    } catch {
      throw new ApiError(0, "The gateway did not answer.");
    }
    const body = parseJson(text);
    if (response.ok && body) return body;
    throw new ApiError(
      response.status,
      body?.detail ?? `The answer, with status ${response.status}, was not the gateway's.`,
    );
  }
}

function parseJson(text) {
  try {
    return JSON.parse(text);
  } catch {
    return null;
  }
}
