// Follows a session's log from its own cursor, and draws at a pace that the machine can keep.

import { follow } from "../channel.js";
import { toast } from "../state/page.js";
import { useLayoutEffect, useRedraw, useState } from "../ui.js";
import { Log } from "./log.js";

const IDLE_PER_DRAW = 3; // Drawing gets at most a quarter of the time.

/** The log, or null until it has caught up. The component's key must be the session's id. */
export function useLog(session) {
  const [log] = useState(() => new Log());
  const [opensAt] = useState(Number(session.last_seq ?? 0));
  const redraw = useRedraw();

  useLayoutEffect(() => {
    let isScheduled = false;
    const draw = async () => {
      const [startedAt, drawnSeq] = [performance.now(), log.seq];
      redraw();
      await null; // Preact draws in a microtask.
      setTimeout(
        () => {
          isScheduled = false;
          if (log.seq !== drawnSeq) schedule();
        },
        IDLE_PER_DRAW * (performance.now() - startedAt),
      );
    };
    const schedule = () => {
      if (isScheduled || log.seq < opensAt) return;
      isScheduled = true;
      requestAnimationFrame(draw);
    };
    return follow(
      "log",
      () => ({ session_id: session.id, after_seq: log.seq }),
      (event) => {
        log.add(event);
        schedule();
      },
      (error) => error.isOutage || error.reason === "SESSION_NOT_FOUND" || toast(error),
    );
  }, []);

  return log.seq >= opensAt ? log : null;
}
