import { duration } from "../format.js";
import { html, useEffect, useRedraw } from "../ui.js";

const TICK_MS = 200;

/** @param {{ turn: import("../transcript/log.js").Turn }} props */
export function Stopwatch({ turn: { startedAt, endedAt } }) {
  const redraw = useRedraw();
  useEffect(() => {
    const timer = endedAt ? 0 : setInterval(redraw, TICK_MS);
    return () => clearInterval(timer);
  }, [endedAt]);
  return html`<span role="timer">${duration((endedAt ?? Date.now()) - startedAt)}</span>`;
}
