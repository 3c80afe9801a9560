// Setting up the first route, for a person who has no config yet.

import { call } from "../api.js";
import { problem } from "../format.js";
import { t } from "../language.js";
import { refreshCatalogue } from "../state/catalogue.js";
import { html, useId, useLoaded, useState } from "../ui.js";
import { Dialog, Field } from "../widgets/dialog.js";

/** @param {{ presets: Api["Preset"][], onClose: () => void }} props */
function RouteDialog({ presets, onClose }) {
  const id = useId();
  const [preset, setPreset] = useState(presets.find((it) => it.keyVariable) ?? presets[0]);
  const add = async (/** @type {Record<string, string>} */ fields) => {
    const { check } = await call("AddRoute", fields);
    if (check?.failure) throw new Error(check.failure.message);
    await refreshCatalogue();
  };
  const stored = t("The router keeps it in a file of its own, which no sandbox shows.");
  const found = t("Leave it empty to use the key in {name}.", { name: `$${preset.keyVariable}` });
  return html`
    <${Dialog}
      title=${t("Set up a provider")}
      action=${t("Try and save")}
      onConfirm=${add}
      onClose=${onClose}
    >
      <label class="field">
        <span>${t("Provider")}</span>
        <select
          name="preset"
          value=${preset.name}
          onChange=${({ target }) => setPreset(presets[target.selectedIndex])}
        >
          ${presets.map(({ name }) => html`<option>${name}</option>`)}
        </select>
      </label>
      ${
        !preset.isLocal &&
        html`
          <${Field}
            name="apiKey"
            type="password"
            label=${t("Key")}
            note=${preset.keyVariable ? found : stored}
          />
        `
      }
      <${Field}
        key="model ${preset.name}"
        name="model"
        label=${t("Model")}
        list=${id}
        required
        defaultValue=${preset.models[0]}
      />
      <datalist id=${id}>${preset.models.map((model) => html`<option value=${model} />`)}</datalist>
      <${Field}
        key="url ${preset.name}"
        name="baseUrl"
        label=${t("Address")}
        defaultValue=${preset.baseUrl}
      />
      <p class="faint">
        ${t("omniloop makes one small call, and saves the route only if that works.")}
      </p>
    <//>
  `;
}

export function FirstRoute() {
  const [isOpen, setOpen] = useState(false);
  const { value, error } = useLoaded(() => call("ListPresets", {}), []);
  if (error || value?.problem)
    return html`<p class="faint">${error ? problem(error) : value?.problem}</p>`;
  return html`
    <div class="actions">
      <button class="primary" disabled=${!value} onClick=${() => setOpen(true)}>
        ${t("Set up a provider")}
      </button>
    </div>
    ${
      isOpen &&
      value &&
      html`<${RouteDialog} presets=${value.presets} onClose=${() => setOpen(false)} />`
    }
  `;
}
