// The least plugin that gets live text out of dsh: a prompt a line in, a delta a line out.
import { randomUUID } from "node:crypto";
import { createInterface } from "node:readline";
import { createUserMessage } from "@deepseek-ai/dsh-llm";

export const name = "bare";
export const inject = ["agents"];

const send = (message) => process.stdout.write(`${JSON.stringify(message)}\n`);

export function apply(ctx, { model }) {
  const onFrame = ({ frame }) => {
    if (frame.chunk?.type === "text-delta") send({ text: frame.chunk.text });
  };
  ctx.on("agent/assistant-stream", onFrame, { global: true });
  serve(ctx, model).then(
    () => process.exit(0),
    (error) => (console.error(error), process.exit(1)),
  );
}

async function serve(ctx, model) {
  await ctx.get("loader").await();
  const { agent } = await ctx.agents.create({
    sessionId: randomUUID(),
    meta: { cwd: process.cwd() },
    agentOptions: { provider: "scripted", model },
  });
  for await (const line of createInterface({ input: process.stdin })) {
    const content = [{ type: "text", text: JSON.parse(line).prompt }];
    agent.followup(createUserMessage({ content, source: { kind: "user" } }));
    await agent.whenIdle();
    send({ ended: true });
  }
}
