/** The one client of the page, its token, and a regular check of how the server is doing. */

import { Client } from "./phasewatch.js";

const TOKEN_KEY = "phasewatch-token";
const CHECK_EVERY = 2000; // ms
const REFRESH_EVERY = 1000;
const PATIENCE = 10_000;

export const client = new Client(new URL(".", location.href), {
  token: sessionStorage.getItem(TOKEN_KEY),
});

/** Whether a call that failed so may work when it is made again. */
export const passing = (error) =>
  error.code === "unreachable" ||
  error.name === "TimeoutError" ||
  error.status === 401 ||
  error.status >= 429;

/** Gives up on a call that a dead link would hold for ever. */
export const impatient = (signal) => AbortSignal.any([signal, AbortSignal.timeout(PATIENCE)]);

export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

let description;

/** The schemas of the server's own description, which name its models and its kinds of channel. */
export async function schemas() {
  description ??= await (await client.request("GET", "/openapi.json")).json();
  return description.components.schemas;
}

/** Fires "checked" after each look at the server. */
class Server extends EventTarget {
  /** Why the server cannot be used now, as the client's error; null while it can. */
  error = null;
  openAlarms = 0;
  #skew = 0;
  #timer;
  #latest;

  async check() {
    clearTimeout(this.#timer);
    const signal = (this.#latest = AbortSignal.timeout(PATIENCE));
    let [openAlarms, error] = [this.openAlarms, null];
    try {
      const { headers } = await client.request("GET", "/readyz", { signal });
      // The header has whole seconds, so it only corrects a clock that is plainly wrong.
      const skew = Date.parse(headers.get("date")) - Date.now();
      this.#skew = Math.abs(skew) > PATIENCE ? skew : 0;
      openAlarms = (await client.alarms({ state: "open", order: "attention", limit: 1, signal }))
        .total;
    } catch (failure) {
      error = failure;
    }
    if (signal !== this.#latest) return;
    Object.assign(this, { openAlarms, error });
    // Asking again with a refused token would only fill the server's log.
    if (!this.locked) this.#timer = setTimeout(() => this.check(), CHECK_EVERY);
    this.dispatchEvent(new Event("checked"));
  }

  /** Unix seconds on the server's clock. */
  get now() {
    return (Date.now() + this.#skew) / 1000;
  }

  /** Whether another token is needed. One that may only send is of no use here. */
  get locked() {
    return this.error?.status === 401 || (this.error?.status === 403 && Boolean(client.token));
  }

  useToken(token) {
    sessionStorage.setItem(TOKEN_KEY, token);
    client.token = token;
    return this.check();
  }
}

export const server = new Server();

/**
 * Runs `work(signal)` now and then `every` so many ms, for as long as the view is shown. The banner
 * tells of an outage; any other error goes to `fail`. Returns the function that starts a run at once.
 */
export function keepFresh({ signal, fail }, work, every = REFRESH_EVERY) {
  let latest;
  async function run() {
    latest?.abort();
    const mine = (latest = new AbortController());
    const ended = AbortSignal.any([signal, mine.signal]);
    while (!ended.aborted) {
      try {
        await work(impatient(ended));
      } catch (error) {
        if (!ended.aborted && !passing(error)) fail(error);
      }
      await pause(every);
      await new Promise(requestAnimationFrame); // which waits for as long as the tab is hidden
    }
  }
  run();
  return () => void run();
}
