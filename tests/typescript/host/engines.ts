// A function tool, an approval, an image and a typed result, on a real engine.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { tool } from "omniloop";
import { z } from "zod";
import { asking, given, omniloop } from "./common.js";

const add = tool({
  description: "Adds two numbers.",
  inputSchema: z.object({ a: z.number(), b: z.number().default(2) }),
  execute: ({ a, b }) => ({ sum: a + b }),
});
const session = await omniloop.createSession({ ...asking, tools: { add } });
const commands: string[] = [];
const turn = await session.prompt(given.phrase, {
  images: [readFileSync(`${given.cwd}/picture.png`)],
  resultSchema: z.object({ total: z.number() }),
  onApproval: ({ command }) => commands.push(command) > 0,
});
const total: number = (await turn.value()).total;

assert.equal(total, 42);
assert.deepEqual(commands, ["touch made"]);
await omniloop.call("DeleteSession", { sessionId: session.id });
