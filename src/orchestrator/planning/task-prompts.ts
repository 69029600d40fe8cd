import { oneLine } from "../../base/text.ts";
import type { ChildPlace } from "./placement.ts";

// The words that we put around a task.

/** `before` is the folder that the earlier part of the conversation took place in. */
export function continuedTask(task: string, before: string, { cwd }: ChildPlace): string {
  if (cwd === before) return task;
  return `Your working folder is now ${cwd}. It holds your work as you left it. Do not use ${before} any more.\n\n${task}`;
}

export function forkedTask(
  task: string,
  before: string,
  { cwd, worktree, sharedWorktree }: ChildPlace,
): string {
  const moved =
    (worktree ?? sharedWorktree)
      ? `Your working folder is now ${cwd}, in a git worktree of your own. Paths above that lie in ${before} are in another checkout: use the same files in your folder, and change nothing there.`
      : `Your working folder is now ${cwd}, and no longer ${before}.`;

  return [
    "You are now a child agent, started from the conversation above. That is background, and others carry it on. Do only the task below.",
    ...(cwd === before ? [] : [moved]),
    task,
  ].join("\n\n");
}

/** The params of `spawn_sub`'s one child. */
export function spawnSubArgs(question: string, context = ""): { agent: string; task: string; label: string } {
  const sections = [
    `# Goal\n\n${question}`,
    `# Background\n\n${context.trim() || "None was given."}`,
    "# Limits\n\nDo what the goal needs and no more. Change no file unless the goal asks for that.",
    "# What to hand back\n\nYour last message is all that comes back. Lead with the conclusion, give the evidence for it, and be brief.",
  ];
  return { agent: "delegate", task: sections.join("\n\n"), label: oneLine(question, 48) };
}
