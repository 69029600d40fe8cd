import { mkdir } from "node:fs/promises";
import { delimiter, join } from "node:path";
import writeFileAtomic from "write-file-atomic";
import { type Environment, gitWrapperFolder, noGitPrompts } from "../../platform/environment.ts";
import { enclosingWorktree } from "../../platform/project.ts";
import { readIfPresent } from "../../platform/store-lookup.ts";
import { gitWrapperScript } from "./wrapper.ts";

/** The folders that a shell searches when PATH is not set. */
const defaultPath = "/usr/bin:/bin";

/**
 * Returns the variables to add for a child or a command that runs in this folder. They stop git from prompting the
 * user. In a Pi Lanes worktree, this also installs the wrapper that gives the worktree its own stash.
 */
export async function gitEnvironment(env: Environment, cwd: string): Promise<Environment> {
  const worktree = enclosingWorktree(cwd);
  if (!worktree) return noGitPrompts;

  const folder = join(worktree.gitDirectory, gitWrapperFolder);
  const file = join(folder, "git");
  if (readIfPresent(file)?.trim() !== gitWrapperScript.trim()) {
    await mkdir(folder, { recursive: true });
    await writeFileAtomic(file, gitWrapperScript, { mode: 0o755 });
  }
  return { ...noGitPrompts, PATH: [folder, env.PATH ?? defaultPath].join(delimiter) };
}
