// Preact, with templates in place of JSX. What a template interpolates is always text.

import htm from "../vendor/htm.js";
import { h } from "../vendor/preact.js";
import {
  useEffect,
  useLayoutEffect,
  useReducer,
  useRef,
  useState,
} from "../vendor/preact-hooks.js";

export { Component, h, render } from "../vendor/preact.js";
export * from "../vendor/preact-hooks.js";

/** @typedef {((...values: any[]) => unknown) | {} | null | undefined} Interpolated */
/** @type {(strings: TemplateStringsArray, ...values: Interpolated[]) => Children} */
export const html = htm.bind(h);

/** @returns {() => void} A function that draws the component again. */
export const useRedraw = () => /** @type {() => void} */ (useReducer((count) => count + 1, 0)[1]);

/**
 * A `ref` for an element that is there whenever an effect or a handler runs.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} _tag
 */
export const useElement = (_tag) =>
  /** @type {{ current: HTMLElementTagNameMap[Tag] }} */ (useRef());

/** Tells the components that call `use` to draw again. */
export class Signal {
  /** @type {Set<() => void>} */
  #listeners = new Set();

  send() {
    for (const listener of this.#listeners) listener();
  }

  /** @param {() => void} listener */
  listen(listener) {
    this.#listeners.add(listener);
    return () => void this.#listeners.delete(listener);
  }

  use() {
    const redraw = useRedraw();
    useLayoutEffect(() => this.listen(redraw), [this]);
  }
}

/**
 * Loads again whenever `inputs` change. The last outcome stays meanwhile, with `isLoading` set.
 * @template T
 * @param {(() => Promise<T>) | false} load
 * @param {unknown[]} inputs
 * @returns {{ value?: T, error?: Error, isLoading: boolean }}
 */
export function useLoaded(load, inputs, delayMs = 0) {
  const key = load ? JSON.stringify(inputs) : "";
  const [outcome, setOutcome] = useState({ key: "" });
  useEffect(() => {
    if (!load) return setOutcome({ key });
    let isWanted = true;
    const show = (/** @type {object} */ fields) => isWanted && setOutcome({ key, ...fields });
    const start = () =>
      load().then(
        (value) => show({ value }),
        (error) => show({ error }),
      );
    const timer = setTimeout(start, delayMs);
    return () => {
      isWanted = false;
      clearTimeout(timer);
    };
  }, [key]);
  return load ? { ...outcome, isLoading: outcome.key !== key } : { isLoading: false };
}

/**
 * @param {ParentNode} scope
 * @param {string} selector
 */
export const all = (scope, selector) =>
  /** @type {HTMLElement[]} */ ([...scope.querySelectorAll(selector)]);

/**
 * Moves the focus on the arrow keys, Home and End, among what `selector` finds in the listener.
 * @param {KeyboardEvent} event
 * @param {string} selector
 */
export function moveFocus(event, selector) {
  const list = all(/** @type {Element} */ (event.currentTarget), selector);
  const at = list.indexOf(/** @type {HTMLElement} */ (event.target));
  const to = { ArrowDown: at + 1, ArrowUp: at - 1, Home: 0, End: -1 }[event.key];
  if (to === undefined || at < 0) return;
  event.preventDefault();
  list.at(to % list.length)?.focus();
}
