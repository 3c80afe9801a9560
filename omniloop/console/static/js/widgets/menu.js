// A button that opens groups of choices. The browser's popover closes it and returns the focus.

import { all, html, moveFocus, useElement, useId } from "../ui.js";
import { Icon } from "./icon.js";

const GAP = 6;
const WIDTH = 340;
const CHOICE = "[role=menuitemradio]";

/**
 * @typedef {object} Choice One with a `problem` cannot be picked, but can be reached and read.
 * @property {unknown} value
 * @property {string} label
 * @property {string} [note]
 * @property {Children} [mark]
 * @property {Partial<Api["Problem"]>} [problem]
 */
/**
 * @typedef {object} Group
 * @property {string} title
 * @property {unknown} value
 * @property {Choice[]} choices
 * @property {(value: any) => void} onPick
 */

/**
 * @param {HTMLElement} menu
 * @param {HTMLElement} button
 */
function position(menu, button) {
  const { top, bottom, left } = button.getBoundingClientRect();
  const isAbove = top > innerHeight - bottom;
  const width = Math.min(WIDTH, innerWidth - 2 * GAP);
  Object.assign(menu.style, {
    width: `${width}px`,
    left: `${Math.min(left, innerWidth - width - GAP)}px`,
    top: isAbove ? "auto" : `${bottom + GAP}px`,
    bottom: isAbove ? `${innerHeight - top + GAP}px` : "auto",
    maxHeight: `${(isAbove ? top : innerHeight - bottom) - 2 * GAP}px`,
  });
}

/** @param {Choice & { isChecked: boolean, onPick: () => void }} props */
const MenuItem = ({ label, note, mark, problem, isChecked, onPick }) => html`
  <div
    role="menuitemradio"
    tabindex=${isChecked ? 0 : -1}
    aria-checked=${isChecked}
    aria-disabled=${Boolean(problem)}
    onClick=${problem ? undefined : onPick}
  >
    ${mark}
    <div>
      <span>${label}</span>
      <small>${problem ? problem.message : note}</small>
      ${problem?.fix && html`<code>${problem.fix}</code>`}
    </div>
    ${isChecked && html`<${Icon} name="check" />`}
  </div>
`;

/** @param {{ label: string, groups: (Group | false)[], children: Children, id?: string }} props */
export function Menu({ label, groups, children, id: buttonId }) {
  const [id, button, menu] = [useId(), useElement("button"), useElement("div")];
  const onToggle = (/** @type {ToggleEvent} */ { newState }) => {
    const choices = all(menu.current, CHOICE);
    const first = choices.find((choice) => choice.ariaChecked === "true") ?? choices[0];
    if (newState === "open") first?.focus();
  };
  const onKeyDown = (/** @type {KeyboardEvent & { target: HTMLElement }} */ event) => {
    moveFocus(event, CHOICE);
    if (event.key === "Tab") menu.current.hidePopover();
    if (event.key !== "Enter" && event.key !== " ") return;
    event.preventDefault();
    event.target.click();
  };
  const drawGroup = (/** @type {Group} */ { title, value, choices, onPick }) => {
    const pick = (/** @type {Choice} */ choice) => {
      menu.current.hidePopover();
      if (choice.value !== value) onPick(choice.value);
    };
    return html`
      <div role="group" aria-label=${title}>
        <h3 aria-hidden="true">${title}</h3>
        ${choices.map(
          (choice) => html`
            <${MenuItem}
              ...${choice}
              isChecked=${choice.value === value}
              onPick=${() => pick(choice)}
            />
          `,
        )}
      </div>
    `;
  };
  return html`
    <button
      type="button"
      class="chip"
      id=${buttonId}
      ref=${button}
      popovertarget=${id}
      aria-haspopup="menu"
      title=${label}
    >
      <span class="unseen">${`${label}: `}</span>
      ${children}
      <${Icon} name="chevron" />
    </button>
    <div
      class="menu"
      popover="auto"
      role="menu"
      id=${id}
      ref=${menu}
      aria-label=${label}
      onBeforeToggle=${() => position(menu.current, button.current)}
      onToggle=${onToggle}
      onKeyDown=${onKeyDown}
    >
      ${groups.map((group) => group && drawGroup(group))}
    </div>
  `;
}
