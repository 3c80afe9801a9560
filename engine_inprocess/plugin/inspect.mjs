// What dsh loads for a workspace, by its own account.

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
  // A project's files are displayed relative to its root, the user's under "~" or a variable.
  return files.map(({ absolutePath, displayPath }) => ({
    path: absolutePath,
    scope: /^[~$]/.test(displayPath) ? "user" : "project",
  }));
}
