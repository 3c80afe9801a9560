// The choices that few sessions need: caps on each turn, and MCP servers.

import { number } from "../format.js";
import { t } from "../language.js";
import { can, catalogue } from "../state/catalogue.js";
import { edit, useDraft } from "../state/drafts.js";
import { html } from "../ui.js";
import { Icon } from "../widgets/icon.js";
import { Menu } from "../widgets/menu.js";

/**
 * @param {string} draftKey
 * @param {Api["Budget"]} budget
 */
function budgetGroups(draftKey, budget) {
  /**
   * @type {(name: keyof Api["Budget"], title: string, values: number[], label?: typeof number) =>
   *   MenuGroup}
   */
  const group = (name, title, values, label = number) => ({
    title,
    value: budget[name] ?? 0,
    choices: [0, ...values].map((value) => ({
      value,
      label: value ? label(value) : t("No limit"),
    })),
    onPick: (value) => edit(draftKey, { budget: { ...budget, [name]: value } }),
  });
  return [
    group("maxSteps", t("Model calls in a turn"), [10, 50]),
    group("maxTokens", t("Tokens in a turn"), [200_000, 2_000_000]),
    group("maxSeconds", t("Time for a turn"), [300, 1800], (it) =>
      t("{minutes} min", { minutes: it / 60 }),
    ),
    group("maxCost", t("Cost of a turn"), [1, 10], (dollars) => `$${dollars}`),
  ];
}

/** @param {import("./pickers.js").PickerProps & { draftKey: string }} props */
export function ExtrasPicker({ options: { engine, mcpServers }, draftKey, onChange }) {
  const { budget } = useDraft(draftKey);
  /** @type {(server: Api["McpServer"]) => MenuGroup} */
  const serverGroup = ({ name, problem }) => ({
    title: t("MCP server {name}", { name }),
    value: mcpServers.includes(name),
    choices: [
      { value: false, label: t("Off") },
      { value: true, label: t("On"), problem },
    ],
    onPick: (isOn) =>
      onChange({
        mcpServers: isOn ? [...mcpServers, name] : mcpServers.filter((it) => it !== name),
      }),
  });
  const groups = [
    ...(can(engine, "mcp") ? catalogue.mcpServers.map(serverGroup) : []),
    ...(can(engine, "budgets") ? budgetGroups(draftKey, budget) : []),
  ];
  const inUse = groups.filter(({ value }) => value).length;
  if (!groups.length) return null;
  return html`
    <${Menu} label=${t("Limits and tools")} groups=${groups}>
      <span class="with-icon">
        <${Icon} name="sliders" />
        ${inUse > 0 && inUse}
      </span>
    <//>
  `;
}
