// The choices that few sessions need: caps on each turn, and MCP servers.

import { t } from "../language.js";
import { can, catalogue } from "../state/catalogue.js";
import { draftOf, draftsChanged, edit } from "../state/drafts.js";
import { html } from "../ui.js";
import { Icon } from "../widgets/icon.js";
import { Menu } from "../widgets/menu.js";

function budgetGroups(draftKey) {
  const { budget } = draftOf(draftKey);
  const group = (name, title, values, label = (value) => value.toLocaleString()) => ({
    title,
    value: budget[name] ?? 0,
    choices: [0, ...values].map((value) => ({ value, label: value ? label(value) : t("No limit") })),
    onPick: (value) => edit(draftKey, { budget: { ...budget, [name]: value } }),
  });
  const minutes = (seconds) => t("{minutes} min", { minutes: seconds / 60 });
  return [
    group("max_steps", t("Model calls in a turn"), [10, 50]),
    group("max_tokens", t("Tokens in a turn"), [200_000, 2_000_000]),
    group("max_seconds", t("Time for a turn"), [300, 1800], minutes),
    group("max_cost", t("Cost of a turn"), [1, 10], (dollars) => `$${dollars}`),
  ];
}

const serverGroup = (chosen, onChange) => ({ name, problem }) => ({
  title: t("MCP server {name}", { name }),
  value: chosen.includes(name),
  choices: [
    { value: false, label: t("Off") },
    { value: true, label: t("On"), problem },
  ],
  onPick: (isOn) =>
    onChange({ mcp_servers: isOn ? [...chosen, name] : chosen.filter((each) => each !== name) }),
});

/** Only the plan of a new session has `mcp_servers`, since a session's own never change. */
export function ExtrasPicker({ options: { engine, mcp_servers }, draftKey, onChange }) {
  draftsChanged.use();
  const servers = mcp_servers && can(engine, "mcp") ? catalogue.mcp_servers : [];
  const groups = [
    ...servers.map(serverGroup(mcp_servers, onChange)),
    ...(can(engine, "budgets") ? budgetGroups(draftKey) : []),
  ];
  const inUse = groups.filter(({ value }) => value).length;
  if (!groups.length) return null;
  return html`
    <${Menu} label=${t("Limits and tools")} groups=${groups}>
      <span class="with-icon"><${Icon} name="sliders" />${inUse > 0 && inUse}</span>
    <//>`;
}
