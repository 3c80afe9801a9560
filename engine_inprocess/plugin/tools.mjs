// Offers the host's tools and those of MCP servers. The service runs them, and answers as MCP does.

import { createMcpToolDefinition } from "@deepseek-ai/dsh-mcp-client";

const WITHDRAWN = { content: [{ type: "text", text: "The call was withdrawn." }], isError: true };

/** Gives one agent the tools of its conversation. */
export function addTools(ctx, scope, conversation) {
  for (const tool of conversation.settings.tools) {
    async function call(input, { agent, callId, signal }) {
      const subagent = conversation.subagentId(agent.id);
      const request = { name: tool.name, input, callId, caller: subagent };
      const result = (await conversation.ask("tool", request, signal)) ?? WITHDRAWN;
      for (const { mimeType: mediaType, data } of result.content) {
        if (data) conversation.send("image", { subagent, callId, mediaType, data });
      }
      return result;
    }
    scope.tools.register(createMcpToolDefinition(ctx, { ...tool, rawName: tool.name, call }));
  }
}
