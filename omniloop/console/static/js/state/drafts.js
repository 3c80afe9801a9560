// What has been written and not sent, for each session or other screen.

import { keep, recall, useKept } from "./kept.js";

/** @typedef {Content & { budget: Api["Budget"] }} Draft */

/** @type {Content} */
export const NOTHING = { text: "", images: [], comments: [] };

/**
 * @param {string} key
 * @returns {Draft}
 */
export const draftOf = (key) => ({ ...NOTHING, budget: {}, ...recall(key, {}) });

/** @param {string} key */
export function useDraft(key) {
  useKept(key, {});
  return draftOf(key);
}

/**
 * @param {string} key
 * @param {Partial<Draft>} changes
 */
export const edit = (key, changes) => keep(key, { ...draftOf(key), ...changes });

/** @param {Content} content */
export const isEmpty = ({ text, images, comments }) =>
  !(text.trim() || images.length || comments.length);

/**
 * Puts words back in front of what is being written. Nothing is overwritten, or added twice.
 * @param {string} key
 * @param {Content[]} contents
 */
export function putBack(key, ...contents) {
  const all = [...contents, draftOf(key)];
  edit(key, {
    text: [...new Set(all.map(({ text }) => text))].filter((it) => it.trim()).join("\n\n"),
    images: [...new Set(all.flatMap(({ images }) => images))],
    comments: all.flatMap(({ comments }) => comments),
  });
}

/**
 * @param {string} from
 * @param {string} to
 */
export function move(from, to) {
  const draft = draftOf(from);
  keep(from, null);
  putBack(to, draft);
  edit(to, { budget: draft.budget });
}

/**
 * @param {Api["ContentBlock"][]} blocks
 * @returns {Content}
 */
export const contentOf = (blocks) => ({
  text: blocks.flatMap(({ text }) => text ?? []).join("\n\n"),
  images: blocks.flatMap(({ image }) => image?.id ?? []),
  comments: [],
});

/**
 * The comments follow the text, so that it can still be a command.
 * @param {Content} content
 */
export function blocksOf({ text, images, comments }) {
  const quoted = comments.map((it) => `${it.path}:${it.line}\n> ${it.code}\n${it.text}`);
  const whole = [text, ...quoted].filter((part) => part.trim()).join("\n\n");
  return [...(whole ? [{ text: whole }] : []), ...images.map((id) => ({ image: { id } }))];
}
