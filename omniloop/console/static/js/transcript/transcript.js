// A log on the screen. Only its end is in the document, and more is added on the way up.

import { t } from "../language.js";
import { html, useLayoutEffect, useRedraw, useRef } from "../ui.js";
import { Icon } from "../widgets/icon.js";
import { Stopwatch } from "../widgets/stopwatch.js";
import { Item } from "./item.js";

const PAGE = 40;
const NEAR_END = 24;
const NEAR_TOP = 400;

export function Transcript({ session, log, children }) {
  const scroller = useRef();
  const view = useRef({ first: 0, isPinned: true, top: 0, restore: null }).current;
  const redraw = useRedraw();
  const items = log?.items ?? [];
  const isRunning = log?.turn && !log.turn.endedAt;
  if (view.isPinned && items.length - view.first > 2 * PAGE) view.first = items.length - PAGE;
  view.first = Math.min(view.first, Math.max(items.length - PAGE, 0)); // A discard shortens it.

  const keepPlace = () => {
    const box = scroller.current;
    if (view.isPinned) box.scrollTop = box.scrollHeight;
    else if (view.restore !== null) box.scrollTop = box.scrollHeight - view.restore;
    view.restore = null;
    view.top = box.scrollTop;
  };
  useLayoutEffect(keepPlace);
  useLayoutEffect(() => {
    const observer = new ResizeObserver(keepPlace);
    observer.observe(scroller.current);
    return () => observer.disconnect();
  }, []);

  const set = (changes) => redraw(Object.assign(view, changes));
  const showEarlier = () => {
    const restore = scroller.current.scrollHeight - scroller.current.scrollTop;
    set({ first: Math.max(view.first - PAGE, 0), isPinned: false, restore });
  };
  const onScroll = ({ currentTarget: box }) => {
    const below = box.scrollHeight - box.scrollTop - box.clientHeight;
    const wentUp = box.scrollTop < view.top && below > 1;
    const isPinned = !wentUp && (view.isPinned || below < NEAR_END);
    view.top = box.scrollTop;
    if (wentUp && view.first && box.scrollTop < NEAR_TOP) showEarlier();
    else if (isPinned !== view.isPinned) set({ isPinned });
  };

  return html`
    <div class="transcript">
      <div class="scroller" ref=${scroller} onScroll=${onScroll} tabindex="0" role="log"
        aria-label=${t("Transcript")} aria-busy=${!log || (isRunning && !log.isWaitingForPerson)}>
        <div class="items">
          ${
            view.first > 0 &&
            html`<button class="quiet earlier" onClick=${showEarlier}>${t("Show earlier")}</button>`
          }
          ${items
            .slice(view.first)
            .map((item) => html`<${Item} key=${item.key} item=${item} session=${session} />`)}
          ${
            isRunning &&
            !log.isWaitingForPerson &&
            html`<p class="aside working">
            <span class="spinner" />${t("Working")} <${Stopwatch} turn=${log.turn} />
          </p>`
          }
          ${children}
        </div>
      </div>
      ${
        !view.isPinned &&
        html`<button class="to-end" aria-label=${t("Go to the end")}
        onClick=${() => set({ isPinned: true })}><${Icon} name="down" /></button>`
      }
    </div>`;
}
