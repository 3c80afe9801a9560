// Some providers give a reply's tool calls one id, or none. dsh cannot save a session that has a
// call with no id, and could not tell which of two calls its output or its approval belongs to.

import { randomBytes } from "node:crypto";

/** Passes on the chunks of one reply, with a new id for each call that has none of its own. */
export async function* withDistinctCallIds(chunks) {
  const taken = new Set([""]);
  for await (const chunk of chunks) {
    if (chunk.type !== "block-end" || chunk.block.type !== "tool-call") {
      yield chunk;
      continue;
    }
    const given = chunk.block.id ?? "";
    const id = taken.has(given) ? `call_${randomBytes(12).toString("hex")}` : given;
    taken.add(id);
    yield { ...chunk, block: { ...chunk.block, id } };
  }
}
