// Puts the router's events into dsh's terms. Nothing here has an effect.

/** Returns a call under the name and arguments for which dsh draws a card. Its own are kept. */
export function toolCall(id, { name, arguments: text, kind, title, command, paths }) {
  const as = (tool, fields) => {
    const all = { ...fields, engine_tool: { name, arguments: parsed(text) } };
    return { type: "tool-call", id, name: tool, arguments: JSON.stringify(all) };
  };
  const file_path = paths[0] || title;
  if (kind === "TOOL_KIND_SHELL" && command.trim()) {
    return as("bash", { command, description: title.trim() || command });
  }
  if (kind === "TOOL_KIND_READ" && file_path) return as("read", { file_path });
  if (kind === "TOOL_KIND_EDIT" && file_path) {
    return as("edit", { file_path, old_string: "", new_string: "" });
  }
  return { type: "tool-call", id, name, arguments: text };
}

/** Returns each hunk of a diff as the text before it and after it. */
export function hunks({ path, unifiedDiff }) {
  const [header, ...parts] = unifiedDiff.split(/^@@ .*\n?/m);
  const isNew = /^--- \/dev\/null/m.test(header);
  return parts.map((part) => {
    const lines = part.split("\n");
    const side = (signs) =>
      lines.flatMap((line) => (line && signs.includes(line[0]) ? line.slice(1) : [])).join("\n");
    return { path, oldText: isNew ? null : side(" -"), newText: side(" +") };
  });
}

export function usage(used) {
  const always = ["inputTokens", "outputTokens"];
  const names = [...always, "cacheReadTokens", "cacheWriteTokens", "reasoningTokens"];
  const counts = names.map((name) => [name, Number(used[name])]);
  return Object.fromEntries(counts.filter(([name, count]) => count || always.includes(name)));
}

export const finishReason = (reason) => ({
  kind: reason.replace("FINISH_REASON_", "").toLowerCase().replace("_", "-"),
});

export const todos = ({ items }) =>
  items.map(({ text, state }) => ({
    content: text,
    status: state.replace("PLAN_ITEM_STATE_", "").toLowerCase(),
  }));

export function turnEnd({ reason, failure }) {
  const code = reason.replace("TURN_END_REASON_", "");
  if (code === "COMPLETED") return { kind: "completed" };
  if (code === "CANCELLED") return { kind: "aborted", reason: { kind: "user" } };
  if (code === "MAX_TOKENS") return { kind: "max-tokens" };
  const message = failure?.message || "The turn has used up its budget.";
  return { kind: "error", error: { code: failure?.code || code, message } };
}

/** Says where the model calls go, when that is not where dsh's picker says. */
export function fallbackNotice(problem, { baseUrl, model, credential }) {
  const place = baseUrl || "its built-in provider";
  const details = [model && `the model ${model}`, credential && `the key from ${credential}`];
  const how = details.filter(Boolean).join(" and ");
  return `${problem} The engine uses ${place} instead${how && `, with ${how}`}.`;
}

export const textOf = (content) => content.flatMap(({ text }) => text ?? []).join("\n\n");

function parsed(text) {
  try {
    return JSON.parse(text);
  } catch {
    return text; // It was cut at the size limit.
  }
}
