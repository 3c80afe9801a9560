// One item of a transcript. No engine gets special treatment.

import { dotted } from "../format.js";
import { t } from "../language.js";
import { catalogue, engineName, OWN_LOGIN } from "../state/catalogue.js";
import { link } from "../state/page.js";
import { preferences } from "../state/preferences.js";
import { useSession } from "../state/sessions.js";
import { Component, html } from "../ui.js";
import { Status } from "../widgets/badges.js";
import { Facts } from "../widgets/facts.js";
import { Fold } from "../widgets/fold.js";
import { Icon } from "../widgets/icon.js";
import { Picture } from "../widgets/picture.js";
import { Interaction } from "./interaction.js";
import { Markdown } from "./markdown.js";
import { Prompt, Withdrawn } from "./prompts.js";
import { Tool } from "./tool.js";
import { TurnEnd } from "./turn-end.js";

/** @param {{ text: string, isStreaming?: boolean }} props */
function Reasoning({ text, isStreaming }) {
  const summary = html`
    <${Icon} name="bulb" />
    ${isStreaming ? t("Thinking") : t("Reasoning")}
  `;
  return html`
    <${Fold} class="reasoning" summary=${summary}>
      <${Markdown} text=${text} isStreaming=${isStreaming} />
    <//>
  `;
}

/** @param {{ route: Api["RouteSelected"] }} props */
function Route({ route: { route, model, api, baseUrl, credential, keySource, reason, limits } }) {
  const facts = [
    [t("API"), api],
    [t("Key"), keySource || credential],
    [t("Why"), reason],
    [t("Limits"), limits.join(" ")],
  ];
  const target = dotted([route, model].filter(Boolean).join("/"), baseUrl);
  const summary = html`
    <${Icon} name="route" />
    <span class="clipped">${target}</span>
  `;
  return html`
    <${Fold} class="route" summary=${summary} isOpen=${route === OWN_LOGIN}>
      <${Facts} facts=${facts} />
    <//>
  `;
}

/** @param {{ notice: { kind?: string, text: string } }} props */
function Notice({ notice: { kind = "", text } }) {
  const isWarning = ["warning", "retry", "sandbox"].includes(kind);
  return html`
    <p class="aside notice ${isWarning ? "warning" : ""}">
      <${Icon} name=${isWarning ? "alert" : "info"} />
      <span>${text}</span>
    </p>
  `;
}

/** @param {{ subagent: { sessionId: string, title: string } }} props */
export function Subagent({ subagent }) {
  const { session } = useSession(subagent.sessionId);
  return html`
    <a class="subagent" href=${link("session", subagent.sessionId)}>
      <${Icon} name="subagent" />
      <b>${t("Subagent")}</b>
      <span class="clipped">${subagent.title}</span>
      ${session && html`<${Status} session=${session} idle=${t("Ended")} />`}
      <${Icon} name="right" />
    </a>
  `;
}

/** @param {{ mark: Api["HandedOff"] }} props */
function HandOff({ mark }) {
  const facts = [
    [t("Messages passed on"), mark.messagesKept],
    [t("Of those, shortened"), mark.messagesShortened],
    [t("Messages left out"), mark.messagesLeftOut],
    [t("Reasoning left out"), mark.reasoningBlocksLeftOut],
    [t("Images left out"), mark.imagesLeftOut],
    [t("Tokens, estimated"), mark.tokens],
  ];
  let origin = t("Handed off from {name}", { name: engineName(mark.fromEngine) });
  if (!mark.fromSessionId) origin = t("Imported");
  if (mark.isFork) origin = t("Forked, with the conversation so far given as text");
  return html`
    <${Fold}
      class="route"
      summary=${html`
        <${Icon} name="handoff" />
        <b>${origin}</b>
      `}
      isOpen
    >
      <${Facts} facts=${facts} />
    <//>
  `;
}

/** @type {Record<string, object>} */
const VIEWS = {
  prompt: Prompt,
  withdrawn: Withdrawn,
  text: Markdown,
  reasoning: Reasoning,
  image: (/** @type {{ image: Api["Attachment"] }} */ { image }) =>
    html`<${Picture} id=${image.id} />`,
  tool: Tool,
  interaction: Interaction,
  route: Route,
  notice: Notice,
  subagent: Subagent,
  handOff: HandOff,
  woke: () => html`<${Notice} notice=${{ text: t("The engine began a turn by itself.") }} />`,
  end: TurnEnd,
};

/** @typedef {{ item: import("./log.js").Item, session: Session, draftKey: string }} Props */

/**
 * Is drawn again only when it has changed, or something that it may depend on.
 * @extends {Component<Props>}
 */
export class Item extends Component {
  /** @type {unknown[]} */
  #drawn = [];

  /** @param {Props} props */
  shouldComponentUpdate(props) {
    return inputsOf(props).some((input, index) => input !== this.#drawn[index]);
  }

  /** @param {Props} props */
  render(props) {
    this.#drawn = inputsOf(props);
    const { item, ...rest } = props;
    return html`<${VIEWS[item.kind]} ...${item} ...${rest} />`;
  }
}

/** @param {Props} props */
const inputsOf = ({ item, session }) => [
  item,
  item.version,
  session,
  catalogue.version,
  preferences.language,
];
