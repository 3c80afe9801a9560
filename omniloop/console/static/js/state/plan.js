// What the next new session, or comparison, will be made with.

import { call } from "../channel.js";
import { can, catalogue, modelFor, safeLimits } from "./catalogue.js";
import { changed } from "./page.js";
import { remember } from "./sessions.js";

let picked = {};
let requestId = crypto.randomUUID();

export function pick(changes) {
  picked = { ...picked, ...changes };
  requestId = crypto.randomUUID();
  changed.send();
}

/** What was picked, and the defaults for the rest. */
export function plan() {
  const { default_engine, show_engine_picker } = catalogue.settings;
  const engine = (show_engine_picker && picked.engine) || default_engine;
  const sandbox = picked.sandbox ?? "read-only";
  const limits = Object.entries(safeLimits(engine, sandbox));
  return {
    engine,
    model: modelFor(engine, picked.model),
    cwd: picked.cwd ?? catalogue.workspace,
    reasoning_effort: (can(engine, "reasoning-effort") && picked.reasoning_effort) || "",
    sandbox,
    ...Object.fromEntries(limits.map(([name, safe]) => [name, picked[name] ?? safe])),
    approvals: picked.approvals ?? (can(engine, "approvals") ? "ask" : "never"),
    trust_workspace: picked.trust_workspace ?? false,
    trust_user_settings: Boolean(can(engine, "user-settings") && picked.trust_user_settings),
    mcp_servers: (can(engine, "mcp") && picked.mcp_servers) || [],
  };
}

/** Makes a session. Until `forgetPlan` or a new pick, a repeat gives the same one. */
export async function create(options) {
  const request_id = `${requestId} ${options.engine} ${options.model}`;
  return remember(await call("create_session", { ...options, request_id }));
}

/** Keeps the workspace. The rest goes back to the defaults, so that no permission lingers. */
export function forgetPlan() {
  picked = { cwd: picked.cwd };
  pick({});
}
