// Changes two things in how dsh finds skills. It looks in each folder from `cwd` up to the git
// root, and not only in the root. And it no longer polls ten times a second for skill folders that
// do not exist: whether they exist now is part of the key of its cache.

import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { SkillRegistry } from "@deepseek-ai/dsh-skill";
import { FileSystemSkillProvider } from "@deepseek-ai/dsh-skill-filesystem";

const PROJECT_FOLDERS = { "project-dsh": ".dsh/skills", "project-agents": ".agents/skills" };
// The lowest rank wins a name, and then the nearest folder. The user's folders have higher ranks.
const PROJECT_RANK = 100;

const { roots } = FileSystemSkillProvider.prototype;
const { collectCacheKey } = SkillRegistry.prototype;
let usersRoots = [];

FileSystemSkillProvider.prototype.roots = async function (cwd) {
  this.watchManager.openAncestorWatcher = (_, mode) => ({ mode, close() {} });
  usersRoots = await roots.call(this, undefined);
  return [...projectRoots(cwd), ...usersRoots];
};

SkillRegistry.prototype.collectCacheKey = function (cwd, ...rest) {
  const existing = [...projectRoots(cwd), ...usersRoots].filter(({ path }) => existsSync(path));
  return JSON.stringify([collectCacheKey.call(this, cwd, ...rest), existing]);
};

function projectRoots(cwd) {
  return foldersUpToRoot(cwd).flatMap((projectRoot) =>
    Object.entries(PROJECT_FOLDERS).map(([source, name]) => (
      { path: join(projectRoot, name), source, rank: PROJECT_RANK, projectRoot }
    )),
  );
}

/** Lists the folders from `cwd` up to the git root. Outside a checkout, that is only `cwd`. */
function foldersUpToRoot(cwd) {
  if (cwd === undefined) return [];
  const folders = [cwd];
  while (!existsSync(join(folders.at(-1), ".git"))) {
    if (dirname(folders.at(-1)) === folders.at(-1)) return [cwd];
    folders.push(dirname(folders.at(-1)));
  }
  return folders;
}
