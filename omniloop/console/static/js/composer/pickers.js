// The engine and the model. Each picker reports a change by `onChange({ name: value })`.

import { setting } from "../api.js";
import { t } from "../language.js";
import {
  can,
  catalogue,
  engineName,
  engineOf,
  modelOf,
  modelProblem,
  modelsOf,
  OWN_LOGIN,
} from "../state/catalogue.js";
import { html } from "../ui.js";
import { EngineDot } from "../widgets/badges.js";
import { Menu } from "../widgets/menu.js";

export const MODEL_PICKER = "model-picker";
const EFFORTS = ["low", "medium", "high", "xhigh", "max"];

/**
 * @typedef {object} PickerProps
 * @property {Options} options
 * @property {Api["TurnSettings"]} [running] What the running turn goes on with, if that differs.
 * @property {OnChange} onChange
 */

/**
 * @param {{ now: string, next: string }} props What holds now, and what will from the next turn.
 */
export const Pending = ({ now, next }) => html`
  <span>${now}</span>
  ${now !== next && html`<span class="pending">${t("next turn: {value}", { value: next })}</span>`}
`;

/** @param {PickerProps & { title?: string }} props */
export function EnginePicker({ options, onChange, title = t("Engine") }) {
  const choices = catalogue.engines.map(({ id, description, problem }) => ({
    value: id,
    label: engineName(id),
    note: description?.runtimeVersion,
    mark: html`<${EngineDot} id=${id} />`,
    problem,
  }));
  const onPick = (/** @type {string} */ engine) => onChange({ engine });
  return html`
    <${Menu} label=${t("Engine")} groups=${[{ title, choices, value: options.engine, onPick }]}>
      <${EngineDot} id=${options.engine} />
      <b>${engineName(options.engine)}</b>
    <//>
  `;
}

/**
 * The effort that the router sends: the highest that the model takes, up to the wanted one.
 * @param {{ model: string, reasoningEffort?: string }} options
 */
function sentEffort({ model, reasoningEffort = "" }) {
  const { catalogueId, reasoningEfforts: taken = [] } = modelOf(model)?.description ?? {};
  if (!reasoningEffort || !(catalogueId || taken.length)) return reasoningEffort;
  const wanted = EFFORTS.indexOf(reasoningEffort);
  return taken.findLast((effort) => EFFORTS.indexOf(effort) <= wanted) ?? taken[0] ?? "";
}

/** @returns {Record<string, string>} */
const effortNames = () => ({
  "": t("The engine's default"),
  low: t("Low"),
  medium: t("Medium"),
  high: t("High"),
  xhigh: t("Very high"),
  max: t("Highest"),
});

/** @param {{ model: string, reasoningEffort?: string }} options */
function described(options) {
  const effort = sentEffort(options);
  const name = ["", OWN_LOGIN].includes(options.model) ? t("Own login") : options.model;
  return effort ? `${name} · ${effortNames()[effort]}` : name;
}

/** @param {PickerProps & { id?: string }} props */
export function ModelPicker({ options, running, onChange, id }) {
  const { engine, model } = options;
  /** @type {import("../widgets/menu.js").Choice[]} */
  const models = modelsOf(engine).map(({ id, api, problem }) => ({
    value: id,
    label: id,
    note: api,
    problem,
  }));
  if (!setting.isDemo) {
    const { loginProblem, description } = engineOf(engine);
    const note = loginProblem || description?.fallback;
    models.push({ value: OWN_LOGIN, label: t("The engine's own login"), note });
  }
  const efforts = Object.entries(effortNames()).map(([value, label]) => ({
    value,
    label,
    problem: sentEffort({ model, reasoningEffort: value }) !== value && {
      message: t("This model does not take it"),
    },
  }));
  const groups = [
    {
      title: t("Model"),
      choices: models,
      value: model || OWN_LOGIN,
      onPick: (/** @type {string} */ model) => onChange({ model }),
    },
    "reasoningEffort" in options &&
      can(engine, "reasoning-effort") && {
        title: t("Reasoning effort"),
        choices: efforts,
        value: sentEffort(options),
        onPick: (/** @type {string} */ reasoningEffort) => onChange({ reasoningEffort }),
      },
  ];
  return html`
    <${Menu} id=${id} label=${t("Model")} groups=${groups}>
      <span class="with-icon ${modelProblem(options) ? "warning" : ""}">
        <${Pending} now=${described(running ?? options)} next=${described(options)} />
      </span>
    <//>
  `;
}
