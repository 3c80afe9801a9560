// Lists an engine's slash commands and skills in the menu of one session of dsh's.

import { createUserMessage } from "@deepseek-ai/dsh-llm";
import { permissionsOf } from "./permissions.js";

// dsh's own would shorten dsh's log, which the engine does not read.
const TAKEN_OVER = ["compact"];

export class Commands {
  #driver;
  #removers = [];
  #loading;

  constructor(driver) {
    this.#driver = driver;
  }

  clear() {
    this.#loading?.abort();
    for (const remove of this.#removers.splice(0)) remove();
  }

  /** Lists them anew. If the engine cannot say, the next prompt tells the user why. */
  async load() {
    const menu = this.#driver.agent.ctx.get("commands");
    if (!menu) return;
    this.#loading?.abort();
    this.#loading = new AbortController();
    const { signal } = this.#loading;
    const listed = await this.#list(signal).catch(() => undefined);
    if (!listed || signal.aborted) return;
    this.clear();
    for (const command of listed.commands) this.#add(menu, command);
  }

  async #list(signal) {
    const { plugin, agent, binding, remote } = this.#driver;
    const { engine } = binding;
    await plugin.router.start(engine, signal);
    const { permissions } = permissionsOf(agent);
    const preview = () => {
      const fields = { engine, cwd: remote.cwd, model: "native", permissions };
      return plugin.router.call("POST", "/v1/commands/preview", fields, signal);
    };
    return await (remote.id
      ? remote.call("GET", "/commands", undefined, signal).catch(preview)
      : preview());
  }

  #add(menu, { name: ownName, description, argumentHint }) {
    const { agent } = this.#driver;
    const name = ownName.toLowerCase().replaceAll(/[^a-z0-9_-]/g, "-");
    if (!/^[a-z]/.test(name) || (menu.find(agent, name) && !TAKEN_OVER.includes(name))) return;
    const handler = ({ rawInput }) => {
      const text = `/${ownName} ${rawInput.trim()}`.trim();
      const content = [{ type: "text", text }];
      agent.followup(createUserMessage({ content, source: { kind: "user" } }));
      return { kind: "success" };
    };
    const input = { hint: argumentHint.trim() || "…" };
    const words = description.trim() || ownName;
    this.#removers.push(menu.register({ name, description: words, input, handler }));
  }
}
