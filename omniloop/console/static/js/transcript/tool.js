// A tool call, with its live output and then its result.

import { relative } from "../format.js";
import { t } from "../language.js";
import { html } from "../ui.js";
import { Busy } from "../widgets/badges.js";
import { Fold } from "../widgets/fold.js";
import { Icon } from "../widgets/icon.js";
import { Picture } from "../widgets/picture.js";
import { Arguments } from "./arguments.js";
import { Diff, effectOf } from "./diff.js";
import { Output } from "./output.js";

/**
 * @typedef {object} Props
 * @property {Partial<Api["ToolCall"]>} call While it streams, it has only its id and name.
 * @property {string} output
 * @property {Api["Message"]} [result]
 * @property {"open" | "refused"} [asking]
 * @property {Session} session
 */

/** @returns {Record<string, { verb: string, icon: string, isOpen?: boolean }>} */
const sorts = () => ({
  TOOL_KIND_SHELL: { verb: t("Run"), icon: "terminal", isOpen: true },
  TOOL_KIND_EDIT: { verb: t("Edit"), icon: "pencil", isOpen: true },
  TOOL_KIND_READ: { verb: t("Read"), icon: "file" },
  TOOL_KIND_SEARCH: { verb: t("Search"), icon: "search" },
  create: { verb: t("Create"), icon: "plus", isOpen: true },
  delete: { verb: t("Delete"), icon: "trash", isOpen: true },
  rename: { verb: t("Rename"), icon: "route", isOpen: true },
});

/** @param {Props} props */
const diffsOf = ({ result }) => result?.content.flatMap(({ diff }) => diff ?? []) ?? [];

/** @param {Props} props */
function sortOf(props) {
  const [effect, ...others] = new Set(diffsOf(props).map((diff) => effectOf(diff).effect));
  const other = { verb: props.call.name, icon: "tool" };
  return (!others.length && sorts()[effect]) || sorts()[props.call.kind ?? ""] || other;
}

/**
 * A call that has returned gets no tick. What it began, or noted down, may be far from done.
 * @param {Props} props
 */
function Outcome({ result, asking }) {
  if (asking === "refused" && result?.isError !== false) {
    return html`<span class="warning">${t("Refused")}</span>`;
  }
  if (!result && asking) return html`<span class="warning">${t("Waits for an answer")}</span>`;
  if (!result) return html`<${Busy} label=${t("Running")} />`;
  if (result.outcomeUnknown) return html`<span class="warning">${t("Outcome unknown")}</span>`;
  return result.isError && html`<span class="bad">${t("Failed")}</span>`;
}

/** @param {Props} props */
function Body(props) {
  const { call, output, result, session } = props;
  const [content, diffs] = [result?.content ?? [], diffsOf(props)];
  const said = content.flatMap((block) => block.text ?? []).join("\n");
  return html`
    ${!((call.kind ?? "") in sorts()) && html`<${Arguments} json=${call.arguments} />`}
    ${diffs.map((diff) => html`<${Diff} diff=${diff} cwd=${session.cwd} />`)}
    ${(!diffs.length || result?.isError) && html`<${Output} text=${result ? said : output} />`}
    ${content.map(({ image }) => image && html`<${Picture} id=${image.id} />`)}
  `;
}

/** @param {Props} props */
export function Tool(props) {
  const { call, output, result, session } = props;
  const { verb, icon, isOpen } = sortOf(props);
  const summary = html`
    <${Icon} name=${icon} />
    <b title=${call.name}>${verb}</b>
    <code class="clipped">${relative(call.title ?? "", session.cwd)}</code>
    <${Outcome} ...${props} />
  `;
  return html`
    <${Fold} class="tool" summary=${summary} isOpen=${Boolean(isOpen || output || result?.isError)}>
      <${Body} ...${props} />
    <//>
  `;
}
