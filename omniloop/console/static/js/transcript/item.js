// One item of a transcript. No engine gets special treatment.

import { dotted } from "../format.js";
import { t } from "../language.js";
import { engineName } from "../state/catalogue.js";
import { link } from "../state/page.js";
import { preferences } from "../state/preferences.js";
import { Component, html } from "../ui.js";
import { Fold } from "../widgets/fold.js";
import { Icon } from "../widgets/icon.js";
import { Picture } from "../widgets/picture.js";
import { Interaction } from "./interaction.js";
import { Markdown } from "./markdown.js";
import { Tool } from "./tool.js";
import { TurnEnd } from "./turn-end.js";

function Prompt({ message: { content = [], source } }) {
  const label = {
    steer: t("Steering"),
    parent: t("Task from the parent session"),
    correction: t("Correction from omniloop"),
  }[source?.kind];
  return html`
    <div class="prompt">
      ${label && html`<small>${label}</small>`}
      ${content.map(({ text, image }) =>
        image ? html`<${Picture} id=${image.id} />` : html`<p>${text}</p>`,
      )}
    </div>`;
}

function Reasoning({ text, isStreaming }) {
  const summary = html`<${Icon} name="bulb" />${isStreaming ? t("Thinking") : t("Reasoning")}`;
  return html`
    <${Fold} class="reasoning" summary=${summary}>
      <${Markdown} text=${text} isStreaming=${isStreaming} />
    <//>`;
}

function Route({ route: { route, model, api, base_url, credential, reason } }) {
  const facts = [
    [t("API"), api],
    [t("Key"), credential],
    [t("Why"), reason],
  ];
  const target = dotted([route, model].filter(Boolean).join("/"), base_url);
  const summary = html`<${Icon} name="route" /><span class="clipped">${target}</span>`;
  return html`
    <${Fold} class="route" summary=${summary} isOpen=${route === "native"}>
      <dl class="facts">
        ${facts.map(([name, value]) => value && html`<dt>${name}</dt><dd>${value}</dd>`)}
      </dl>
    <//>`;
}

function Notice({ notice: { kind, text } }) {
  const isWarning = ["warning", "retry", "sandbox"].includes(kind);
  return html`
    <p class="aside notice ${isWarning ? "warning" : ""}">
      <${Icon} name=${isWarning ? "alert" : "info"} /><span>${text}</span>
    </p>`;
}

const Subagent = ({ subagent }) => html`
  <a class="subagent" href=${link("session", subagent.session_id)}>
    <${Icon} name="subagent" /><b>${t("Subagent")}</b>
    <span class="clipped">${subagent.title}</span><${Icon} name="right" />
  </a>`;

function HandOff({ mark }) {
  const facts = [
    [t("Messages passed on"), mark.messages_kept],
    [t("Of those, shortened"), mark.messages_shortened],
    [t("Messages left out"), mark.messages_left_out],
    [t("Reasoning left out"), mark.reasoning_blocks_left_out],
    [t("Images left out"), mark.images_left_out],
    [t("Tokens, estimated"), mark.tokens],
  ];
  const origin = mark.from_session_id
    ? t("Handed off from {name}", { name: engineName(mark.from_engine) })
    : t("Imported");
  return html`
    <${Fold} class="route" summary=${html`<${Icon} name="handoff" /><b>${origin}</b>`} isOpen>
      <dl class="facts">
        ${facts.map(([name, count]) => count && html`<dt>${name}</dt><dd>${count}</dd>`)}
      </dl>
    <//>`;
}

const VIEWS = {
  prompt: Prompt,
  text: Markdown,
  reasoning: Reasoning,
  image: ({ image }) => html`<${Picture} id=${image.id} />`,
  tool: Tool,
  interaction: Interaction,
  route: Route,
  notice: Notice,
  subagent: Subagent,
  handOff: HandOff,
  woke: () => html`<${Notice} notice=${{ text: t("The engine began a turn by itself.") }} />`,
  end: TurnEnd,
};

/** Is drawn again only when it has changed. */
export class Item extends Component {
  #drawn;

  shouldComponentUpdate({ item }) {
    return item !== this.props.item || this.#stamp(item) !== this.#drawn;
  }

  render({ item, session }) {
    this.#drawn = this.#stamp(item);
    return html`<${VIEWS[item.kind]} ...${item} session=${session} />`;
  }

  #stamp(item) {
    return `${item.version} ${preferences.language}`;
  }
}
