// Follows a session's log, and has it drawn at a pace that the machine can keep.

import { followLog } from "../streams.js";
import { Signal, useLayoutEffect, useMemo } from "../ui.js";
import { Log } from "./log.js";

const IDLE_PER_DRAW = 3; // Drawing gets at most a quarter of the time.

export class FollowedLog {
  log = new Log();
  #grown = new Signal();
  #isScheduled = false;
  #opensAt;

  /** @param {number} opensAt It is not drawn before it has come this far. */
  constructor(opensAt) {
    this.#opensAt = opensAt;
  }

  /** The log, or nothing until it has caught up. The component is drawn again as it grows. */
  use() {
    this.#grown.use();
    return this.log.seq >= this.#opensAt ? this.log : undefined;
  }

  /** @param {Api["Event"][]} events */
  add(events) {
    for (const event of events) this.log.add(event);
    this.#schedule();
  }

  #schedule() {
    if (this.#isScheduled || this.log.seq < this.#opensAt) return;
    this.#isScheduled = true;
    requestAnimationFrame(() => this.#draw());
  }

  async #draw() {
    const [startedAt, drawnSeq] = [performance.now(), this.log.seq];
    this.#grown.send();
    await null; // Preact draws in a microtask.
    const resume = () => {
      this.#isScheduled = false;
      if (this.log.seq !== drawnSeq) this.#schedule();
    };
    setTimeout(resume, IDLE_PER_DRAW * (performance.now() - startedAt));
  }
}

/** @param {Session} [session] With none, the log stays empty. */
export function useFollowedLog(session) {
  const followed = useMemo(() => new FollowedLog(Number(session?.lastSeq ?? 0)), [session?.id]);
  useLayoutEffect(() => session && followLog(session.id, (it) => followed.add(it)), [followed]);
  return followed;
}
