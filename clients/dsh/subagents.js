// Gives each subagent of an engine a session of its own in dsh, which can be read but not prompted.

export class Subagents {
  #plugin;
  #parent;
  #opened = new Map();

  constructor(plugin, parent) {
    [this.#plugin, this.#parent] = [plugin, parent];
  }

  /** Makes the session, or opens it again if dsh has been restarted, and has it catch up. */
  async follow({ sessionId: remoteId, title }, engine) {
    const { ctx, drivers } = this.#plugin;
    const [id, parentAgent] = [`omniloop-${remoteId}`, this.#parent];
    if (drivers.has(id)) return;
    const { session, options: agentOptions } = parentAgent;
    const descriptor = { mode: "one-shot", label: title || engine };
    const setup = (_, child) => {
      child.session.append("subagent/descriptor", { version: 3, provider: engine, ...descriptor });
      drivers.get(id).binding.update({ engine, remoteId, ownerId: id, seq: 0 });
    };
    const { cwd, delegationDepth: depth = 0 } = session.header;
    const lineage = { parentSession: session.id, origin: "subagent", delegationDepth: depth + 1 };
    const common = { parentAgent, agentOptions };
    const handle = await ctx.agents.resume({ ...common, resumeSessionId: id }).catch((error) => {
      if (error.name !== "SessionPersistenceNotFoundError") throw error;
      return ctx.agents.create({ ...common, sessionId: id, meta: { cwd, ...lineage }, setup });
    });
    this.#opened.set(id, handle);
    const isListed = ({ type, data }) => type === "subagent/catalog" && data.childId === id;
    if (session.snapshotEvents().some(isListed)) return;
    const childCreatedAt = handle.agent.session.header.createdAt;
    session.append("subagent/catalog", { version: 0, childId: id, childCreatedAt, ...descriptor });
  }

  /** Closes those that have finished, once their logs are whole. The others work on. */
  async closeFinished(signal) {
    for (const [id, handle] of this.#opened) {
      if (!(await this.#plugin.drivers.get(id)?.finish(signal))) continue;
      this.#opened.delete(id);
      await handle.dispose();
    }
  }

  async close() {
    await Promise.all([...this.#opened.values()].map((handle) => handle.dispose()));
  }
}
