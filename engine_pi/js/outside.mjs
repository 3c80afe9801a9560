// Runs one approved call with Pi's own tool, outside the sandbox.
//
//     node outside.mjs PI_PACKAGE_FOLDER
//
// It reads {tool, input}, and writes updates and a result in the form of Pi's events.
import { once } from "node:events";
import { createInterface } from "node:readline";

import { checkEdit, prepareDiff } from "./files.mjs";
import { loadPi } from "./pi.mjs";

const say = (event) => console.log(JSON.stringify(event));

const folder = process.argv[2];
const Pi = await loadPi(folder);
const [line] = await once(createInterface({ input: process.stdin }), "line");
const { tool, input } = JSON.parse(line);
const create = {
  bash: Pi.createBashToolDefinition,
  edit: Pi.createEditToolDefinition,
  write: Pi.createWriteToolDefinition,
}[tool];
const onUpdate = (partialResult) => say({ type: "tool_execution_update", partialResult });

let result;
try {
  if (tool === "edit") await checkEdit(folder, input);
  const diff = tool === "write" ? await prepareDiff(Pi, folder, input) : undefined;
  result = await create(process.cwd()).execute("approved", input, undefined, onUpdate);
  if (diff) result.details = { patch: diff() };
} catch (error) {
  result = { content: [{ type: "text", text: error.message }], isError: true };
}
say({ type: "tool_execution_end", result: { isError: false, ...result } });
