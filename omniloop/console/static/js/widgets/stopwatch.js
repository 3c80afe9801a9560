import { duration } from "../format.js";
import { html, useEffect, useRedraw } from "../ui.js";

const TICK_MS = 200;

/** How long a turn has taken. */
export function Stopwatch({ turn: { startedAt, endedAt } }) {
  const redraw = useRedraw();
  useEffect(() => {
    const timer = !endedAt && setInterval(redraw, TICK_MS);
    return () => clearInterval(timer);
  }, [endedAt]);
  return html`<span role="timer">${duration((endedAt ?? Date.now()) - startedAt)}</span>`;
}
