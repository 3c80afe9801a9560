// Reads one turn while the test kills the gateway and the router.

import assert from "node:assert/strict";
import { given, omniloop, place } from "./common.js";

const session = await omniloop.createSession(place);
const turn = await session.prompt(`flood 50; wait ${given.cwd}/a; flood 50; wait ${given.cwd}/b`);
const seqs = [];
for await (const { seq, message } of turn) {
  seqs.push(Number(seq));
  if (message?.role === "ROLE_ASSISTANT") console.log("reply");
}

assert.ok((await turn.result()).completed);
assert.deepEqual(
  seqs,
  seqs.map((_, place) => place + 1),
);
assert.equal((await omniloop.call("ListTurns", { sessionId: session.id })).turns.length, 1);
