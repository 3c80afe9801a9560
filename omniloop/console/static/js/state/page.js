// What the whole page shows: where it is, whether it is connected, and passing errors.

import { Signal } from "../ui.js";

const TOAST_MS = 8000;

/** Sent when anything in this folder changes, apart from drafts and logs. */
export const changed = new Signal();

export const page = {
  /** "", "outage", or "locked" once the console has restarted with another token. */
  trouble: "",
  toasts: [],
  isDrawerOpen: false,
};

export function update(changes) {
  Object.assign(page, changes);
  changed.send();
}

/** The screen and its ids: "#/compare/a,b" is `{ screen: "compare", ids: ["a", "b"] }`. */
export function place() {
  const [, screen = "", ids = ""] = location.hash.split("/");
  return { screen, ids: [...new Set(ids.split(",").filter(Boolean))] };
}

export const link = (screen = "", ...ids) => `#/${screen}${ids.length ? `/${ids}` : ""}`;

export function go(...to) {
  location.hash = link(...to);
  changed.send();
}

export function toast(error) {
  update({ toasts: [...page.toasts, error] });
  setTimeout(() => dismiss(error), TOAST_MS);
}

export const dismiss = (error) => update({ toasts: page.toasts.filter((each) => each !== error) });

addEventListener("hashchange", () => update({ isDrawerOpen: false }));
