// The engines, the models and the router's settings.

import { call } from "../channel.js";
import { changed, page, toast } from "./page.js";

const STALE_MS = 10_000;
export const OWN_LOGIN = "native";

export const catalogue = {
  engines: [],
  models: [],
  mcp_servers: [],
  settings: null,
  workspace: "",
  is_demo: false,
};

let latest = 0;
let askedAt = 0;

export async function refreshCatalogue() {
  const own = ++latest;
  askedAt = Date.now();
  try {
    const fresh = await call("catalogue");
    if (own === latest || !catalogue.settings) Object.assign(catalogue, fresh);
    changed.send();
  } catch (error) {
    if (!error.isOutage) toast(error);
  }
}

/** The router does not announce changes, so the page asks again while a person is using it. */
export function keepCatalogue() {
  const refresh = () => page.trouble || refreshCatalogue();
  const refreshIfStale = () => Date.now() - askedAt > STALE_MS && refresh();
  addEventListener("focus", refresh);
  for (const type of ["pointermove", "pointerdown", "keydown"]) {
    addEventListener(type, refreshIfStale, { capture: true, passive: true });
  }
}

export async function updateSettings(changes) {
  latest++;
  catalogue.settings = await call("update_settings", changes);
  changed.send();
}

export const engineOf = (id) => catalogue.engines.find((engine) => engine.id === id) ?? { id };
export const engineName = (id) => engineOf(id).description?.display_name ?? id;
export const can = (id, capability) => engineOf(id).description?.capabilities?.includes(capability);

/** A network in the words that `create_session` takes. */
export function networkWords({ mode, hosts = [] } = {}) {
  if (mode === "NETWORK_MODE_LISTED") return hosts.join(", ");
  return { NETWORK_MODE_NONE: "none", NETWORK_MODE_ALL: "all" }[mode] ?? "default";
}

/** The limits that a sandbox starts from. There are none if it could not enforce them. */
export function safeLimits(id, sandbox) {
  const safe = sandbox !== "danger-full-access" && engineOf(id).safe_permissions;
  return safe ? { network: networkWords(safe.network), hide_credentials: true } : {};
}

export const modelsOf = (id) => catalogue.models.filter((model) => model.engines?.includes(id));

/** The first that the engine can use of: the wanted model, the default one, and its others. */
export function modelFor(engineId, wanted) {
  const usable = modelsOf(engineId)
    .filter((model) => !model.problem)
    .map((model) => model.id);
  const fits = (id) =>
    usable.includes(id) || (id?.split("/")[0] === OWN_LOGIN && !catalogue.is_demo);
  const preferred = catalogue.settings.default_model ?? OWN_LOGIN;
  return [wanted, preferred].find(fits) ?? usable[0] ?? OWN_LOGIN;
}
