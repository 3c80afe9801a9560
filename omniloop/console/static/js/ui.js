// Preact, with templates in place of JSX. What a template interpolates is always text.

import htm from "../vendor/htm.js";
import { h } from "../vendor/preact.js";
import { useLayoutEffect, useReducer } from "../vendor/preact-hooks.js";

export { Component, h, render } from "../vendor/preact.js";
export * from "../vendor/preact-hooks.js";
export const html = htm.bind(h);

/** A function that draws the component again. */
export const useRedraw = () => useReducer((count) => count + 1, 0)[1];

/** Tells the components that call `use` to draw again. */
export class Signal {
  #listeners = new Set();

  send() {
    for (const listener of this.#listeners) listener();
  }

  use() {
    const redraw = useRedraw();
    useLayoutEffect(() => {
      this.#listeners.add(redraw);
      return () => this.#listeners.delete(redraw);
    }, []);
  }
}

/** Moves the focus among `elements` on the arrow keys, Home and End. */
export function moveFocus(event, elements) {
  const list = [...elements];
  const at = list.indexOf(document.activeElement);
  const to = { ArrowDown: at + 1, ArrowUp: at - 1, Home: 0, End: -1 }[event.key];
  if (to === undefined || !list.length) return;
  event.preventDefault();
  list.at(to % list.length).focus();
}
