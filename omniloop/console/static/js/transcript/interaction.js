// An approval, questions or a host's tool call. The log, and not a click, says what came of it.

import { call } from "../channel.js";
import { focusEditor } from "../composer/editor.js";
import { dotted, spelledOut } from "../format.js";
import { t } from "../language.js";
import { toast } from "../state/page.js";
import { html, useState } from "../ui.js";
import { Fold } from "../widgets/fold.js";
import { Icon } from "../widgets/icon.js";
import { Arguments } from "./arguments.js";

const listed = (rules = []) => spelledOut(rules.join(", "));

const Request = ({ approval: { title, reason, arguments: json } }) => html`
  ${title && html`<pre class="subject">${spelledOut(title)}</pre>`}
  ${reason && html`<p class="faint">${reason}</p>`}
  <${Arguments} json=${json} shown=${[title, reason]} />`;

function Approval({ approval, respond }) {
  const [message, setMessage] = useState("");
  const { suggested_rules: rules } = approval;
  const always = () => respond({ allow: true, remember: rules });
  return html`
    <h3>
      <${Icon} name="shield" />${t("{tool} needs your approval", { tool: approval.tool_name })}
    </h3>
    <${Request} approval=${approval} />
    ${rules && html`<p class="faint">${t("Always means: {rules}", { rules: listed(rules) })}</p>`}
    <div class="actions">
      <button class="primary" onClick=${() => respond({ allow: true })}>${t("Allow")}</button>
      ${rules && html`<button onClick=${always}>${t("Always in this session")}</button>`}
      <button onClick=${() => respond({ allow: false, message })}>${t("Refuse")}</button>
      <input value=${message} onInput=${(event) => setMessage(event.target.value)}
        aria-label=${t("Why you refuse (optional)")}
        placeholder=${t("Why you refuse (optional)")} />
    </div>`;
}

function Question({ question: { text, choices = [], multiple }, answer, onChange }) {
  const toggle = (label) => {
    if (!multiple) return onChange({ picked: [label], typed: "" });
    const others = answer.picked.filter((each) => each !== label);
    onChange({ ...answer, picked: answer.picked.includes(label) ? others : [...others, label] });
  };
  const type = ({ target }) =>
    onChange({ picked: multiple ? answer.picked : [], typed: target.value });
  const [name] = useState(() => crypto.randomUUID());
  return html`
    <fieldset>
      <legend>${text}</legend>
      ${choices.map(
        ({ label = "", description }) => html`
          <label class="choice">
            <input type=${multiple ? "checkbox" : "radio"} name=${name}
              checked=${answer.picked.includes(label)} onChange=${() => toggle(label)} />
            <span>${label}</span><span class="faint">${description}</span>
          </label>`,
      )}
      <input value=${answer.typed} onInput=${type}
        aria-label=${t("Your own answer")} placeholder=${t("Your own answer")} />
    </fieldset>`;
}

function Questions({ questions, respond }) {
  const [given, setGiven] = useState(questions.map(() => ({ picked: [], typed: "" })));
  const answers = given.map(({ picked, typed }) => [...picked, typed.trim()].filter(Boolean));
  const submit = (event) => {
    event.preventDefault();
    respond({ answers });
  };
  return html`
    <h3><${Icon} name="question" />${t("The agent asks")}</h3>
    <form onSubmit=${submit}>
      ${questions.map(
        (question, index) => html`
          <${Question} question=${question} answer=${given[index]}
            onChange=${(answer) => setGiven(given.with(index, answer))} />`,
      )}
      <div class="actions">
        <button class="primary" disabled=${answers.some((values) => !values.length)}>
          ${t("Answer")}
        </button>
        <button type="button" onClick=${() => respond({ allow: false })}>${t("Decline")}</button>
      </div>
    </form>`;
}

function HostToolCall({ toolCall, respond }) {
  const [result, setResult] = useState("");
  const submit = (event) => {
    event.preventDefault();
    respond({ tool_result: result });
  };
  return html`
    <h3><${Icon} name="tool" />${t("{tool} waits for its result", { tool: toolCall.name })}</h3>
    <${Arguments} json=${toolCall.arguments} />
    <form class="actions" onSubmit=${submit}>
      <input value=${result} onInput=${(event) => setResult(event.target.value)}
        aria-label=${t("Answer in place of the program")}
        placeholder=${t("Answer in place of the program")} />
      <button class="primary" disabled=${!result}>${t("Answer")}</button>
      <button type="button" onClick=${() => respond({ allow: false })}>${t("Refuse")}</button>
    </form>`;
}

function outcome({ decision, answers } = {}) {
  if (answers) {
    const said = answers.answers.map(({ values = [] }) => values.join(", "));
    return ["good", t("Answered"), said.join("; ")];
  }
  if (decision?.allow) return ["good", t("Allowed"), listed(decision.remember)];
  return decision ? ["bad", t("Refused"), decision.message] : ["faint", t("Withdrawn")];
}

function Resolved({ interaction: { approval, questions, host_tool_call: toolCall }, resolved }) {
  if (toolCall && resolved.response) return null; // The call's own card shows it all.
  const [tone, verdict, words] = outcome(resolved.response);
  const summary = html`
    <${Icon} name=${approval ? "shield" : "question"} /><b class=${tone}>${verdict}</b>
    <span class="clipped">${dotted(approval?.tool_name ?? toolCall?.name, words)}</span>`;
  return html`
    <${Fold} class="resolved" summary=${summary}>
      ${approval && html`<${Request} approval=${approval} />`}
      ${toolCall && html`<${Arguments} json=${toolCall.arguments} />`}
      ${questions?.questions.map(({ text }) => html`<p>${text}</p>`)}
    <//>`;
}

export function Interaction({ interaction, resolved, session }) {
  const [isSent, setSent] = useState(false);
  if (resolved) return html`<${Resolved} interaction=${interaction} resolved=${resolved} />`;
  const respond = async (response) => {
    setSent(true);
    focusEditor();
    try {
      await call("respond", {
        session_id: session.id,
        interaction_id: interaction.id,
        ...response,
      });
    } catch (error) {
      setSent(false);
      toast(error);
    }
  };
  const { approval, questions, host_tool_call: toolCall } = interaction;
  return html`
    <section class="interaction" inert=${isSent}>
      ${approval && html`<${Approval} approval=${approval} respond=${respond} />`}
      ${questions && html`<${Questions} questions=${questions.questions} respond=${respond} />`}
      ${toolCall && html`<${HostToolCall} toolCall=${toolCall} respond=${respond} />`}
    </section>`;
}
