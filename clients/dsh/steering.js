// Passes on what the user says in mid-turn. It stays in dsh's inbox until the engine's log has it,
// so what an engine does not take becomes the next prompt.

import { ATTACHED, toRouter } from "./attachments.js";
import { textOf } from "./translate.js";

/** Steers the turn with each message that comes for its next step. It returns the way to stop. */
export function steer(plugin, agent, remote, turnId) {
  const [offered, stopping] = [new Set(), new AbortController()];
  const { signal } = stopping;
  let queue = Promise.resolve();
  const send = async (message) => {
    if (!agent.inbox.nextStep.some(({ id }) => id === message.id)) return;
    const content = await toRouter(plugin, message.content, signal);
    await remote.call("POST", "/steer", { content, turnId, requestId: message.id }, signal);
  };
  const offer = () => {
    for (const message of agent.inbox.nextStep) {
      if (message.source.kind !== "user" || offered.has(message.id)) continue;
      offered.add(message.id);
      queue = queue.then(() => send(message)).catch(() => {});
    }
  };
  const stop = agent.ctx.on("agent/inbox/inserted", offer);
  offer();
  return () => {
    stop();
    stopping.abort();
  };
}

/** Takes the message that these words came from out of the inbox, if it is there. */
export function claim(agent, content, turn) {
  const words = (blocks) =>
    textOf(blocks.filter(({ text }) => !text?.startsWith(ATTACHED))).replaceAll(/\s/g, "");
  const index = agent.inbox.nextStep.findIndex((it) => words(it.content) === words(content));
  if (index < 0) return undefined;
  const [message] = agent.inbox.mutate("next-step", index, 1, [], false);
  agent.dispatch.emit("agent/inbox/claimed", { message, turn });
  return message;
}
