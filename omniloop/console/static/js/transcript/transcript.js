// A log on the screen. Only its end is in the document, and more is added on the way up.

import { t } from "../language.js";
import { sent } from "../state/outbox.js";
import { html, useElement, useLayoutEffect, useRedraw, useRef } from "../ui.js";
import { Busy } from "../widgets/badges.js";
import { Icon } from "../widgets/icon.js";
import { Stopwatch } from "../widgets/stopwatch.js";
import { Item } from "./item.js";
import { Queue } from "./prompts.js";

const PAGE = 40;
const NEAR_END = 24;
const NEAR_TOP = 400;

/** @param {HTMLElement} box */
const roomBelow = (box) => box.scrollHeight - box.scrollTop - box.clientHeight;

/**
 * It follows the end of the log, until a person scrolls up or opens something to read it.
 * @param {object} props
 * @param {Session} props.session
 * @param {FollowedLog} props.followed
 * @param {string} props.draftKey
 * @param {string} [props.label]
 * @param {Children} [props.welcome] It is shown in place of an empty log.
 * @param {Children} [props.children]
 */
export function Transcript({ session, followed, draftKey, label, welcome, children }) {
  const log = followed.use();
  const [scroller, content] = [useElement("div"), useElement("div")];
  const view = useRef({ first: 0, isPinned: true, isAtEnd: true, top: 0, restore: 0 }).current;
  const redraw = useRedraw();
  const items = log?.items ?? [];
  const isWorking = log?.isRunning && !log.isWaitingForPerson;
  if (view.isPinned && items.length - view.first > 2 * PAGE) view.first = items.length - PAGE;
  view.first = Math.min(view.first, Math.max(items.length - PAGE, 0)); // A discard shortens it.

  const set = (/** @type {Partial<typeof view>} */ changes) => {
    Object.assign(view, changes);
    redraw();
  };
  const keepPlace = () => {
    const box = scroller.current;
    if (view.isPinned) box.scrollTop = box.scrollHeight;
    else if (view.restore) box.scrollTop = box.scrollHeight - view.restore;
    Object.assign(view, { restore: 0, top: box.scrollTop });
    if (view.isAtEnd !== roomBelow(box) < NEAR_END) set({ isAtEnd: !view.isAtEnd });
  };
  useLayoutEffect(keepPlace);
  useLayoutEffect(() => sent.listen(() => set({ isPinned: true })), []);
  useLayoutEffect(() => {
    const observer = new ResizeObserver(keepPlace);
    observer.observe(scroller.current);
    observer.observe(content.current);
    return () => observer.disconnect();
  }, []);

  const showEarlier = () => {
    const box = scroller.current;
    const first = Math.max(view.first - PAGE, 0);
    if (!first && document.activeElement?.matches(".earlier")) box.focus();
    set({ first, isPinned: false, restore: box.scrollHeight - box.scrollTop });
  };
  const onScroll = () => {
    const box = scroller.current;
    if (!box) return; // A browser tells of a last scroll after the transcript has left the page.
    const wentUp = box.scrollTop < view.top && roomBelow(box) > 1;
    const cameDown = box.scrollTop > view.top && roomBelow(box) < NEAR_END;
    const isPinned = !wentUp && (view.isPinned || cameDown);
    view.top = box.scrollTop;
    if (wentUp && view.first && box.scrollTop < NEAR_TOP) showEarlier();
    else if (isPinned !== view.isPinned || !isPinned) set({ isPinned });
  };
  const onClick = (/** @type {{ target: Element }} */ { target }) => {
    if (target.closest("details:not([open]) > summary, .more[aria-expanded=false]"))
      view.isPinned = false;
    else if (target.closest(".interaction .actions button")) view.isPinned = true;
  };
  const goToEnd = () => {
    scroller.current.focus();
    set({ isPinned: true });
  };

  return html`
    <div class="transcript">
      <div
        class="scroller"
        ref=${scroller}
        onScroll=${onScroll}
        onClickCapture=${onClick}
        tabindex="0"
        role="log"
        aria-label=${label ?? t("Transcript")}
        aria-busy=${!log || isWorking}
      >
        <div class="items" ref=${content}>
          ${
            view.first > 0 &&
            html`
              <button class="quiet earlier" onClick=${showEarlier}>${t("Show earlier")}</button>
            `
          }
          ${log?.seq === 0 && welcome}
          ${items
            .slice(view.first)
            .map(
              (item) =>
                html`<${Item}
                  key=${item.key}
                  item=${item}
                  session=${session}
                  draftKey=${draftKey}
                />`,
            )}
          ${
            isWorking &&
            html`
              <p class="aside working">
                <${Busy} label=${t("Working")}><${Stopwatch} turn=${log.turn} /><//>
              </p>
            `
          }
          <${Queue} session=${session} draftKey=${draftKey} />
          ${children}
        </div>
      </div>
      ${
        !view.isAtEnd &&
        html`
          <button class="to-end" aria-label=${t("Go to the end")} onClick=${goToEnd}>
            <${Icon} name="down" />
          </button>
        `
      }
    </div>
  `;
}
