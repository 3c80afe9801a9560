// The menu that "/" opens: a session's commands and skills.

import { problem } from "../format.js";
import { t } from "../language.js";
import { html, useEffect, useState } from "../ui.js";

const MENU_ID = "commands";
const keepInView = (element) => element?.scrollIntoView({ block: "nearest" });

/** Gives the menu, the attributes for the text box, and a handler that says if it took a key. */
export function useCommandMenu(text, load, complete) {
  const typed = load && /^\/(\S*)$/.exec(text)?.[1].toLowerCase();
  const isAsked = typeof typed === "string";
  const [loaded, setLoaded] = useState(null);
  const [steps, setSteps] = useState({ text, count: 0 });
  const [dismissedAt, dismiss] = useState(null);

  useEffect(() => {
    if (!isAsked) return;
    let isWanted = true;
    const show = (outcome) => isWanted && setLoaded(outcome);
    load().then(
      ({ commands = [] }) => show({ commands }),
      (error) => show({ error }),
    );
    return () => {
      isWanted = false;
      setLoaded(null);
      dismiss(null);
    };
  }, [isAsked]);
  if (!isAsked || dismissedAt === text) return { takeKey: () => false };

  const position = ({ name }) => name.toLowerCase().indexOf(typed);
  const isTyped = ({ name }) => name.toLowerCase() === typed;
  const matches = (loaded?.commands ?? [])
    .filter((command) => position(command) >= 0)
    .sort((one, other) => position(one) - position(other) || isTyped(other) - isTyped(one));
  const active = steps.text === text ? steps.count : 0;
  const choose = ({ name }) => complete(`/${name} `);

  const takeKey = ({ key, shiftKey }) => {
    const step = { ArrowDown: 1, ArrowUp: matches.length - 1 }[key];
    if (key === "Escape") dismiss(text);
    else if (!matches.length || shiftKey) return false;
    else if (step !== undefined) setSteps({ text, count: (active + step) % matches.length });
    else if (key === "Enter" && text === `/${matches[active].name}`) return false;
    else if (key === "Enter" || key === "Tab") choose(matches[active]);
    else return false;
    return true;
  };
  const drawCommand = (command, index) => html`
    <div role="option" id="${MENU_ID}-${index}" aria-selected=${index === active}
      ref=${index === active ? keepInView : null} onClick=${() => choose(command)}
      onMouseDown=${(event) => event.preventDefault()}>
      <code>/${command.name} <span class="faint">${command.argument_hint}</span></code>
      <span class="clipped faint">${command.description}</span>
      ${command.is_skill && html`<span class="badge">${t("Skill")}</span>`}
    </div>`;
  const excuse = loaded?.error ? problem(loaded.error) : t("No command matches.");
  const menu = html`
    <div class="commands" role="listbox" id=${MENU_ID} tabindex="-1" aria-label=${t("Commands")}>
      ${matches.map(drawCommand)}
      ${!matches.length && html`<p class="faint">${loaded ? excuse : t("Loading…")}</p>`}
    </div>`;
  const attributes = {
    "aria-controls": MENU_ID,
    "aria-activedescendant": matches.length ? `${MENU_ID}-${active}` : undefined,
  };
  return { menu, attributes, takeKey };
}
