import type { Handoff } from "../state/run.ts";
import { Git, type GitOptions } from "./git.ts";

/** Returns a git for the checkout that a handoff came from, with the environment of the handoff's run. */
export function sourceGit({ run, worktree }: Omit<Handoff, "child">, options: Partial<GitOptions> = {}): Git {
  return new Git({ cwd: worktree.source, env: run.root.gitEnvironment, ...options });
}
