// A tool call, with its live output and then its result.

import { relative, terminalLines } from "../format.js";
import { t } from "../language.js";
import { html } from "../ui.js";
import { Fold } from "../widgets/fold.js";
import { Icon } from "../widgets/icon.js";
import { Picture } from "../widgets/picture.js";
import { Arguments } from "./arguments.js";
import { Diff } from "./diff.js";
import { Excerpt } from "./excerpt.js";

const OUTPUT_LINES = 12;

const sorts = () => ({
  TOOL_KIND_SHELL: { verb: t("Run"), icon: "terminal", isOpen: true },
  TOOL_KIND_EDIT: { verb: t("Edit"), icon: "pencil", isOpen: true },
  TOOL_KIND_READ: { verb: t("Read"), icon: "file" },
  TOOL_KIND_SEARCH: { verb: t("Search"), icon: "search" },
});

function Outcome({ result }) {
  if (!result) return html`<span class="spinner" role="img" aria-label=${t("Working")} />`;
  if (result.outcome_unknown) return html`<span class="warning">${t("Outcome unknown")}</span>`;
  if (result.is_error) return html`<span class="bad">${t("Failed")}</span>`;
  return html`
    <span class="good" role="img" aria-label=${t("Done")}><${Icon} name="check" /></span>`;
}

function Output({ text }) {
  if (!text.trim()) return null;
  return html`
    <${Excerpt} lines=${terminalLines(text)} count=${OUTPUT_LINES} fromEnd
      draw=${(lines) => html`<pre class="output">${lines.join("\n")}</pre>`} />`;
}

function Body({ call, output, result, cwd }) {
  const content = result?.content ?? [];
  const diffs = content.filter((block) => block.diff).map((block) => block.diff);
  const said = content.flatMap((block) => block.text ?? []).join("\n");
  return html`
    ${!(call.kind in sorts()) && html`<${Arguments} json=${call.arguments} />`}
    ${diffs.map((diff) => html`<${Diff} ...${diff} cwd=${cwd} />`)}
    ${(!diffs.length || result.is_error) && html`<${Output} text=${result ? said : output} />`}
    ${content.map(({ image }) => image && html`<${Picture} id=${image.id} />`)}`;
}

export function Tool({ call, output, result, session }) {
  const { verb = call.name, icon = "tool", isOpen } = sorts()[call.kind] ?? {};
  const summary = html`
    <${Icon} name=${icon} /><b title=${call.name}>${verb}</b>
    <code class="clipped">${relative(call.title ?? "", session.cwd)}</code>
    <${Outcome} result=${result} />`;
  return html`
    <${Fold} class="tool" summary=${summary}
      isOpen=${Boolean(isOpen || output || result?.is_error)}>
      <${Body} call=${call} output=${output} result=${result} cwd=${session.cwd} />
    <//>`;
}
