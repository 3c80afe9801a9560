// Tells the open sessions of turns that dsh did not begin: an engine's own, or another host's.

import { setTimeout as pause } from "node:timers/promises";

const RETRY_MS = 5000;

export class Wakeups {
  #router;
  #listeners = new Map();
  #watching;

  constructor(router) {
    this.#router = router;
  }

  /** Calls `listener` whenever the session may have changed. It returns the way to stop. */
  add(sessionId, listener) {
    this.#listeners.set(sessionId, listener);
    if (!this.#watching) {
      this.#watching = new AbortController();
      this.#watch(this.#watching.signal);
    }
    return () => {
      if (this.#listeners.get(sessionId) === listener) this.#listeners.delete(sessionId);
      if (this.#listeners.size) return;
      this.#watching?.abort();
      this.#watching = undefined;
    };
  }

  async #watch(signal) {
    while (!signal.aborted) {
      try {
        const changes = this.#router.stream("GET", "/v1/session-changes", undefined, signal);
        for await (const { began, sessions } of changes) {
          const ids = began ? [...this.#listeners.keys()] : sessions.map(({ id }) => id);
          for (const id of ids) this.#listeners.get(id)?.();
        }
      } catch {
        // The next prompt starts omniloop again, or says why it cannot.
      }
      await pause(RETRY_MS, null, { ref: false });
    }
  }
}
