// The router's defaults, this browser's looks, and the engines' health.

import { t } from "../language.js";
import { catalogue, engineName, refreshCatalogue, updateSettings } from "../state/catalogue.js";
import { changed, toast } from "../state/page.js";
import { prefer, preferences } from "../state/preferences.js";
import { html, useEffect } from "../ui.js";
import { EngineDot, Problem } from "../widgets/badges.js";
import { Header } from "./header.js";

/** A refused change puts the control back. */
const save = (changes) =>
  updateSettings(changes)
    .catch(toast)
    .finally(() => changed.send());

/** `choices` are pairs of a value and its label. A value that is not among them is added. */
function Select({ label, value, choices, onChange }) {
  const all = choices.some(([each]) => each === value) ? choices : [...choices, [value, value]];
  return html`
    <label class="setting">
      <span>${label}</span>
      <select value=${value} onChange=${({ target }) => onChange(target.value)}>
        ${all.map(([each, name]) => html`<option value=${each}>${name}</option>`)}
      </select>
    </label>`;
}

function Defaults() {
  const { default_engine, default_model = "", show_engine_picker = false } = catalogue.settings;
  const engines = catalogue.engines.map(({ id }) => [id, engineName(id)]);
  const none = catalogue.is_demo ? t("The engine's default") : t("The engine's own login");
  const models = [["", none], ...catalogue.models.map(({ id }) => [id, id])];
  return html`
    <h2>${t("New sessions")}</h2>
    <p class="faint">${t("These apply to every host of this router.")}</p>
    <div class="card">
      <${Select} label=${t("Default engine")} value=${default_engine} choices=${engines}
        onChange=${(default_engine) => save({ default_engine })} />
      <${Select} label=${t("Default model")} value=${default_model} choices=${models}
        onChange=${(default_model) => save({ default_model })} />
      <label class="setting">
        <span>${t("Show the engine picker")}</span>
        <input type="checkbox" role="switch" checked=${show_engine_picker}
          onChange=${({ target }) => save({ show_engine_picker: target.checked })} />
      </label>
    </div>`;
}

function Looks() {
  const themes = [
    ["system", t("As the system")],
    ["light", t("Light")],
    ["dark", t("Dark")],
  ];
  const languages = [
    ["en", "English"],
    ["zh-CN", "简体中文"],
  ];
  return html`
    <h2>${t("This browser")}</h2>
    <div class="card">
      <${Select} label=${t("Theme")} value=${preferences.theme} choices=${themes}
        onChange=${(theme) => prefer("theme", theme)} />
      <${Select} label=${t("Language")} value=${preferences.language} choices=${languages}
        onChange=${(language) => prefer("language", language)} />
    </div>`;
}

function Health({ engine: { id, available, problem, description: about } }) {
  const facts = about && [
    [t("Version"), about.runtime_version],
    [t("Tested with"), about.tested_version !== about.runtime_version && about.tested_version],
    [t("Sandbox"), about.sandbox_backend ?? t("None")],
    [t("API"), about.apis?.join(", ")],
  ];
  const problems = [problem, ...(about?.warnings ?? [])].filter(Boolean);
  return html`
    <section class="health" aria-label=${engineName(id)}>
      <h3>
        <${EngineDot} id=${id} />${engineName(id)}<code class="faint">${id}</code>
        <span class="status ${available ? "good" : "bad"}">
          ${available ? t("Ready") : t("Unavailable")}
        </span>
      </h3>
      ${
        facts &&
        html`<dl class="facts">
        ${facts.map(([name, value]) => value && html`<dt>${name}</dt><dd>${value}</dd>`)}
      </dl>`
      }
      ${problems.map((each) => html`<div class="callout warning"><${Problem} ...${each} /></div>`)}
    </section>`;
}

export function Settings() {
  useEffect(() => void refreshCatalogue(), []);
  return html`
    <${Header} title=${t("Settings")} />
    <div class="settings"><div>
      <${Defaults} />
      <${Looks} />
      <h2>${t("Engines")}</h2>
      <div class="card">
        ${catalogue.engines.map((engine) => html`<${Health} engine=${engine} />`)}
      </div>
    </div></div>`;
}
