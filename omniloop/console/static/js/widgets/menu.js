// A button that opens groups of choices. The browser's popover closes it and returns the focus.

import { html, moveFocus, useId, useRef } from "../ui.js";
import { Icon } from "./icon.js";

const GAP = 6;
const WIDTH = 340;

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

/** One with a `problem` cannot be picked, but can be reached and read. */
const Choice = ({ label, note, mark, problem, isChecked, onPick }) => html`
  <div role="menuitemradio" tabindex="-1" aria-checked=${isChecked}
    aria-disabled=${Boolean(problem)}
    onClick=${problem ? undefined : onPick}>
    ${mark}
    <div>
      <span>${label}</span>
      <small>${problem ? problem.message : note}</small>
      ${problem?.fix && html`<code>${problem.fix}</code>`}
    </div>
    ${isChecked && html`<${Icon} name="check" />`}
  </div>`;

/** A group is `{ title, value, choices, onPick }`, and a choice has a `value` and a `label`. */
export function Menu({ label, groups, children }) {
  const [id, button, menu] = [useId(), useRef(), useRef()];
  const choices = () => [...menu.current.querySelectorAll("[role=menuitemradio]")];
  const onToggle = ({ newState }) => {
    const first = choices().find((choice) => choice.ariaChecked === "true") ?? choices()[0];
    if (newState === "open") first?.focus();
  };
  const onKeyDown = (event) => {
    moveFocus(event, choices());
    if (event.key === "Tab") menu.current.hidePopover();
    if (event.key !== "Enter" && event.key !== " ") return;
    event.preventDefault();
    event.target.click();
  };
  const drawGroup = ({ title, value, choices, onPick }) => {
    const pick = (choice) => {
      menu.current.hidePopover();
      if (choice.value !== value) onPick(choice.value);
    };
    return html`
      <div role="group" aria-label=${title}>
        <h3 aria-hidden="true">${title}</h3>
        ${choices.map(
          (choice) => html`
            <${Choice} ...${choice} isChecked=${choice.value === value}
              onPick=${() => pick(choice)} />`,
        )}
      </div>`;
  };
  return html`
    <button type="button" class="chip" ref=${button} popovertarget=${id} aria-haspopup="menu"
      title=${label}>
      <span class="unseen">${label}: </span>${children}<${Icon} name="chevron" />
    </button>
    <div class="menu" popover="auto" role="menu" id=${id} ref=${menu} aria-label=${label}
      onBeforeToggle=${() => position(menu.current, button.current)} onToggle=${onToggle}
      onKeyDown=${onKeyDown}>
      ${groups.filter(Boolean).map(drawGroup)}
    </div>`;
}
