// The menu that "/" opens with commands and skills, and that "@" opens with files.

import { problem } from "../format.js";
import { t } from "../language.js";
import { html, useLoaded, useState } from "../ui.js";

const MENU_ID = "completions";
const COMMAND = /^\/([\w:.-]*)$/;
const MENTION = /(?<=^|[\s(])@([^\s"]*)$/;
const TYPING_MS = 120;
const MAX_MENTION_CHARACTERS = 1000;

/**
 * @typedef {object} Sources
 * @property {string} key It changes when they would give other answers.
 * @property {Api["Command"][]} own The console's own commands. They hide the engine's.
 * @property {(() => Promise<Api["Command"][]>) | false} loadCommands
 * @property {((search: string) => Promise<string[]>) | false} findFiles
 */
/** @typedef {{ text: string, hint?: string, note?: string, isSkill?: boolean }} Completion */

/** @param {Element | null} element */
const keepInView = (element) => element?.scrollIntoView({ block: "nearest" });

/**
 * @param {Api["Command"][]} commands
 * @param {string} typed
 * @returns {Completion[]}
 */
function matching(commands, typed) {
  const rank = (/** @type {Api["Command"]} */ { name }) =>
    name.toLowerCase() === typed ? 0 : name.toLowerCase().indexOf(typed) + 1 || Infinity;
  return [...Map.groupBy(commands, ({ name }) => name).values()]
    .map(([first]) => first)
    .filter((command) => rank(command) < Infinity)
    .sort((one, other) => rank(one) - rank(other))
    .map((it) => ({
      text: `/${it.name}`,
      hint: it.argumentHint,
      note: it.description,
      isSkill: it.isSkill,
    }));
}

/**
 * Gives the menu, the attributes for the text box, and a handler that says if it took a key.
 * @param {string} text
 * @param {number} caret
 * @param {Sources} sources
 * @param {(start: number, end: number, text: string) => void} replace
 */
export function useCompletions(text, caret, { key, own, loadCommands, findFiles }, replace) {
  const [steps, setSteps] = useState({ text, count: 0 });
  const [dismissedAt, dismiss] = useState(/** @type {string | null} */ (null));
  const isOpen = dismissedAt !== text;
  const command = isOpen && COMMAND.exec(text);
  const before = text.slice(Math.max(caret - MAX_MENTION_CHARACTERS, 0), caret);
  const mention = isOpen && findFiles && MENTION.exec(before);
  const commands = useLoaded(Boolean(command) && loadCommands, [key], TYPING_MS);
  const search = mention ? mention[1] : "";
  const files = useLoaded(
    Boolean(mention) && findFiles && (() => findFiles(search)),
    [key, search],
    TYPING_MS,
  );
  const typed = (command || mention || [""])[0];
  if (!typed) return { takeKey: () => false, isLoading: false };

  /** @type {Completion[]} */
  const matches = command
    ? matching([...own, ...(commands.value ?? [])], command[1].toLowerCase())
    : (files.value ?? []).map((path) => ({ text: /\s/.test(path) ? `@"${path}"` : `@${path}` }));
  const { error, isLoading } = command ? commands : files;
  const active = steps.text === text ? Math.min(steps.count, matches.length - 1) : 0;
  const end = command ? text.length : caret;
  const choose = (/** @type {Completion} */ it) => replace(end - typed.length, end, `${it.text} `);

  const takeKey = (/** @type {{ key: string, shiftKey?: boolean }} */ { key, shiftKey }) => {
    const step = { ArrowDown: 1, ArrowUp: matches.length - 1 }[key];
    if (key === "Escape") dismiss(text);
    else if (!matches.length || shiftKey) return false;
    else if (step !== undefined) setSteps({ text, count: (active + step) % matches.length });
    else if (key === "Enter" && typed === matches[active].text) return false;
    else if (key === "Enter" || key === "Tab") choose(matches[active]);
    else return false;
    return true;
  };
  const drawMatch = (/** @type {Completion} */ match, /** @type {number} */ index) => html`
    <div
      role="option"
      id="${MENU_ID}-${index}"
      aria-selected=${index === active}
      ref=${index === active ? keepInView : null}
      onClick=${() => choose(match)}
      onMouseDown=${(event) => event.preventDefault()}
    >
      <code>
        ${match.text}${match.hint && html` <span class="faint">${` ${match.hint}`}</span> `}
      </code>
      ${match.note && html`<span class="clipped faint">${match.note}</span>`}
      ${match.isSkill && html`<span class="badge">${t("Skill")}</span>`}
    </div>
  `;
  const none = command ? t("No command matches.") : t("No file matches.");
  const remark = isLoading ? t("Loading…") : error ? problem(error) : !matches.length && none;
  const menu = html`
    <div class="completions">
      ${
        matches.length > 0 &&
        html`
          <div
            role="listbox"
            id=${MENU_ID}
            tabindex="-1"
            aria-label=${command ? t("Commands") : t("Files")}
          >
            ${matches.map(drawMatch)}
          </div>
        `
      }
      ${remark && html`<p class="faint">${remark}</p>`}
    </div>
  `;
  const attributes = matches.length > 0 && {
    "aria-controls": MENU_ID,
    "aria-activedescendant": `${MENU_ID}-${active}`,
  };
  const isOwn = own.some(({ name }) => `/${name}` === typed);
  return { menu, attributes, takeKey, isLoading: isLoading && !isOwn };
}
