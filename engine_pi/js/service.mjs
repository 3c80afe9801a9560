// Lets our extension call the service. A dialog is the one thing that an extension can send and wait for.

/** Returns a tool result. Without the signal, an abort would wait for the answer. */
export async function askService(ctx, request) {
  const reply = await ctx.ui.input("omniloop", JSON.stringify(request), { signal: ctx.signal });
  if (reply !== undefined) return JSON.parse(reply);
  return { content: [{ type: "text", text: "The request was withdrawn." }], isError: true };
}

/** Offers the host's tools and those of MCP servers. The service runs them. */
export function addTools(pi, tools) {
  for (const { name, description, inputSchema } of tools) {
    pi.registerTool({
      name,
      label: name,
      description,
      parameters: inputSchema,
      execute: (callId, input, _signal, _onUpdate, ctx) =>
        askService(ctx, { type: "tool", callId, name, input }),
    });
  }
}

/** Adds the command that the service sends before a prompt that has a context or a budget. */
export function addPreparation(pi) {
  let isMetered = false;
  pi.registerCommand("omniloop-prepare", {
    handler(json) {
      const { context, ...rest } = JSON.parse(json);
      isMetered = rest.isMetered;
      if (context) pi.sendMessage({ customType: "omniloop", content: context, display: false });
    },
  });
  pi.on("context", async (_event, ctx) => {
    if (isMetered) await askService(ctx, { type: "step" });
  });
}
