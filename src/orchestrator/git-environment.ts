import { mkdir } from "node:fs/promises";
import { delimiter, join } from "node:path";
import writeFileAtomic from "write-file-atomic";
import { readIfPresent } from "../protocol/checkout.ts";
import { gitWrapperFolder, noGitPrompts } from "../protocol/environment.ts";
import type { Environment } from "../protocol/params.ts";
import { enclosingWorktree } from "../protocol/worktree-lookup.ts";
import { gitWrapperScript } from "./git-wrapper.ts";

/** What a shell searches when it has no PATH. */
const defaultPath = "/usr/bin:/bin";

/**
 * Returns the variables to add for a child or a command that runs in this folder. With them git never waits for the
 * user. In a worktree of ours, this also installs the wrapper that gives the worktree its own stash.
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
