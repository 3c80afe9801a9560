// Asks dsh which commands, skills and instruction files it loads for a workspace.

import { readlinkSync } from "node:fs";
import { dirname } from "node:path";
import { discoverBaselineInstructionFiles } from "@deepseek-ai/dsh-agent-instructions";
import { isUserInvocable } from "@deepseek-ai/dsh-skill";

export async function listCommands(ctx, agent, cwd) {
  const commands = ctx.commands.list(agent).map(({ name, description, input }) => ({
    name,
    description,
    scope: "builtin",
    argument_hint: input?.hint,
  }));
  const skills = (await ctx.skills.list({ cwd, scope: agent }))
    .filter((skill) => isUserInvocable(skill) && !ctx.commands.find(agent, skill.name))
    .map(({ name, description, source }) => ({
      name,
      description,
      scope: source.match(/^(project|user)-/)?.[1] ?? "builtin",
      is_skill: true,
    }));
  return [...commands, ...skills];
}

export async function listContextFiles(cwd) {
  const files = await discoverBaselineInstructionFiles({ cwd });
  // The boot folder has a link to the user's own file.
  return files.map(({ absolutePath: path }) =>
    dirname(path) === process.env.DSH_HOME
      ? { path: readlinkSync(path), scope: "user" }
      : { path, scope: "project" },
  );
}
