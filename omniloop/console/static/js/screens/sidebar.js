// The screens and the sessions. At phone width it is a drawer.

import { t } from "../language.js";
import { link, page, place, update } from "../state/page.js";
import { sessions, showOlder, titleOf, tree } from "../state/sessions.js";
import { html, moveFocus, useLayoutEffect, useRef } from "../ui.js";
import { EngineBadge, Status } from "../widgets/badges.js";
import { Icon } from "../widgets/icon.js";

const MAX_INDENT = 3;

function Row({ session, depth, isCurrent, isTabStop }) {
  const relation = {
    RELATION_FORK: t("Fork"),
    RELATION_SUBAGENT: t("Subagent"),
    RELATION_HAND_OFF: t("Hand-off"),
  }[session.relation];
  return html`
    <li data-depth=${Math.min(depth, MAX_INDENT)}>
      <a href=${link("session", session.id)} aria-current=${isCurrent && "page"}
        tabindex=${isTabStop ? 0 : -1}>
        <span class="clipped">${titleOf(session)}</span>
        <small>
          <${EngineBadge} id=${session.engine} />
          ${relation && html`<span class="clipped">${relation}</span>`}
          <${Status} session=${session} />
        </small>
      </a>
    </li>`;
}

/** The list is one tab stop, and the arrow keys move inside it. */
function SessionList({ currentId }) {
  const rows = tree();
  const tabStop = sessions.byId.has(currentId) ? currentId : rows[0]?.[0].id;
  const onKeyDown = (event) => moveFocus(event, event.currentTarget.querySelectorAll("a"));
  return html`
    <div class="sessions" tabindex="-1">
      <h2>${t("Sessions")}</h2>
      <ul onKeyDown=${onKeyDown}>
        ${rows.map(
          ([session, depth]) => html`
            <${Row} key=${session.id} session=${session} depth=${depth}
              isCurrent=${session.id === currentId} isTabStop=${session.id === tabStop} />`,
        )}
      </ul>
      ${!rows.length && html`<p class="faint">${t("None yet.")}</p>`}
      ${
        sessions.hasOlder &&
        html`<button class="quiet" onClick=${showOlder}>${t("Show older")}</button>`
      }
    </div>`;
}

const closeDrawer = () => page.isDrawerOpen && update({ isDrawerOpen: false });
matchMedia("(max-width: 760px)").addEventListener("change", closeDrawer);

export function Sidebar() {
  const { screen, ids } = place();
  const nav = useRef();
  useLayoutEffect(() => {
    if (!page.isDrawerOpen) return;
    nav.current.querySelector("a").focus();
    return () => setTimeout(() => document.getElementById("open-drawer")?.focus());
  }, [page.isDrawerOpen]);
  const entry = (name, icon, label) => html`
    <a class="entry" href=${link(name)} aria-current=${screen === name && "page"}>
      <${Icon} name=${icon} />${label}
    </a>`;
  return html`
    <nav class="sidebar ${page.isDrawerOpen ? "open" : ""}" ref=${nav}
      onKeyDown=${({ key }) => key === "Escape" && closeDrawer()}
      onClick=${({ target }) => target.closest("a") && closeDrawer()}>
      <p class="brand"><img src="/static/icon.svg" alt="" />omniloop</p>
      ${entry("", "plus", t("New session"))}
      ${entry("compare", "columns", t("Compare"))}
      <${SessionList} currentId=${screen === "session" && ids[0]} />
      ${entry("settings", "sliders", t("Settings"))}
    </nav>
    <div class="scrim" onClick=${closeDrawer} />`;
}
