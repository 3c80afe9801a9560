// The choices that a session is made with. Each reports a change by `onChange({ name: value })`.

import { t } from "../language.js";
import {
  can,
  catalogue,
  engineName,
  engineOf,
  modelsOf,
  OWN_LOGIN,
  safeLimits,
} from "../state/catalogue.js";
import { sessions } from "../state/sessions.js";
import { html, useId } from "../ui.js";
import { EngineDot } from "../widgets/badges.js";
import { Icon } from "../widgets/icon.js";
import { Menu } from "../widgets/menu.js";

const group = (options, onChange, name, title, choices) => ({
  title,
  choices,
  value: options[name],
  onPick: (value) => onChange({ [name]: value }),
});

export function EnginePicker({ options, onChange, title = t("Engine") }) {
  const choices = catalogue.engines.map(({ id, description, problem }) => ({
    value: id,
    label: engineName(id),
    note: description?.runtime_version,
    mark: html`<${EngineDot} id=${id} />`,
    problem,
  }));
  return html`
    <${Menu} label=${t("Engine")} groups=${[group(options, onChange, "engine", title, choices)]}>
      <${EngineDot} id=${options.engine} /><b>${engineName(options.engine)}</b>
    <//>`;
}

export function ModelPicker({ options: given, onChange }) {
  const options = { ...given, model: given.model ?? OWN_LOGIN };
  const models = modelsOf(options.engine).map(({ id, api, problem }) => ({
    value: id,
    label: id,
    note: api,
    problem,
  }));
  if (!catalogue.is_demo) {
    const note = engineOf(options.engine).description?.fallback;
    models.push({ value: OWN_LOGIN, label: t("The engine's own login"), note });
  }
  const efforts = [
    { value: "", label: t("The engine's default") },
    { value: "low", label: t("Low") },
    { value: "medium", label: t("Medium") },
    { value: "high", label: t("High") },
    { value: "xhigh", label: t("Very high") },
    { value: "max", label: t("Highest") },
  ];
  const groups = [
    group(options, onChange, "model", t("Model"), models),
    "reasoning_effort" in options &&
      can(options.engine, "reasoning-effort") &&
      group(options, onChange, "reasoning_effort", t("Reasoning effort"), efforts),
  ];
  const label = options.model === OWN_LOGIN ? t("Own login") : options.model;
  const [, route, name] = /^([^/]*\/)?(.*)$/s.exec(label);
  const effort = efforts.find(({ value }) => value && value === options.reasoning_effort);
  return html`
    <${Menu} label=${t("Model")} groups=${groups}>
      <span class="clipped"><span class="on-wide">${route}</span>${name}</span>
      ${effort && html`<span class="faint">${effort.label}</span>`}
    <//>`;
}

function limitGroups(given, onChange) {
  const safe = safeLimits(given.engine, given.sandbox);
  if (!("network" in safe)) return [];
  const { network = "default", hide_credentials = false } = given;
  const labels = new Map([
    ["none", t("No network")],
    ["registries", t("Package registries")],
    ["all", t("Every host")],
    ["default", t("The engine's default")],
    ["", t("No listed host")],
  ]);
  const networks = [...new Set(["none", safe.network, network, "all"])].map((value) => ({
    value,
    label: labels.get(value) ?? value,
  }));
  const credentials = [
    { value: true, label: t("Hide them from tools") },
    { value: false, label: t("Let tools read them") },
  ];
  const options = { network, hide_credentials };
  return [
    group(options, onChange, "network", t("Network"), networks),
    group(options, onChange, "hide_credentials", t("Your keys and logins"), credentials),
  ];
}

export function PermissionsPicker({ options, onChange }) {
  const sandboxes = [
    { value: "read-only", label: t("Read-only"), note: t("Tools change no file of yours") },
    {
      value: "workspace-write",
      label: t("Workspace write"),
      note: t("Tools may write in the workspace"),
    },
    {
      value: "danger-full-access",
      label: t("Full access"),
      note: t("Tools may write wherever the engine can"),
    },
  ];
  const approvals = [
    { value: "ask", label: t("Ask me") },
    { value: "never", label: t("Refuse without asking") },
  ];
  const trust = [
    { value: false, label: t("Do not run them") },
    { value: true, label: t("Trust and run them") },
  ];
  const groups = [
    group(options, onChange, "sandbox", t("Sandbox"), sandboxes),
    can(options.engine, "approvals") &&
      group(options, onChange, "approvals", t("To go beyond it"), approvals),
    ...limitGroups(options, onChange),
    group(options, onChange, "trust_workspace", t("The workspace's hooks and extensions"), trust),
    can(options.engine, "user-settings") &&
      group(options, onChange, "trust_user_settings", t("Your own hooks and MCP servers"), trust),
  ];
  const isRisky =
    options.sandbox === "danger-full-access" ||
    options.trust_workspace ||
    options.trust_user_settings;
  return html`
    <${Menu} label=${t("Permissions")} groups=${groups}>
      <span class="with-icon ${isRisky ? "warning" : ""}">
        <${Icon} name="shield" />${sandboxes.find(({ value }) => value === options.sandbox)?.label}
      </span>
    <//>`;
}

export function WorkspaceField({ options, onChange }) {
  const id = useId();
  const recent = new Set([...sessions.byId.values()].map((session) => session.cwd));
  return html`
    <label class="workspace">
      <${Icon} name="folder" /><span>${t("Workspace")}</span>
      <input value=${options.cwd} list=${id} spellcheck=${false} readonly=${catalogue.is_demo}
        onInput=${({ target }) => onChange({ cwd: target.value })} />
    </label>
    <datalist id=${id}>${[...recent].map((cwd) => html`<option value=${cwd} />`)}</datalist>`;
}
