import { oneLine } from "../../base/text.ts";
import type { ChildPlace } from "./placement.ts";

/** Tells a child that its folder has changed. `before` is the folder of the earlier part of the conversation. */
export function continuedTask(task: string, before: string, { cwd }: ChildPlace): string {
  if (cwd === before) return task;
  return `Your working folder is now ${cwd}. It holds your work as you left it. Do not use ${before} any more.\n\n${task}`;
}

export function forkedTask(task: string, before: string, place: ChildPlace): string {
  const { cwd, worktree, sharedWorktree } = place;
  const moved =
    (worktree ?? sharedWorktree)
      ? `Your working folder is now ${cwd}, in a git worktree of your own. Earlier paths under ${before} are in another checkout. Use the same files in your folder, and change nothing there.`
      : `Your working folder is now ${cwd}, and no longer ${before}.`;

  return [
    "You are now a child agent, started from the conversation above. That conversation is only background, and another agent continues it. Do only the task below.",
    ...(cwd === before ? [] : [moved]),
    task,
  ].join("\n\n");
}

/** Returns the params of the one child of a `spawn_sub` run. */
export function spawnSubArgs(question: string, context = ""): { agent: string; task: string; label: string } {
  const sections = [
    `# Goal\n\n${question}`,
    `# Background\n\n${context.trim() || "None was given."}`,
    "# Limits\n\nDo what the goal needs and no more. Change no file unless the goal asks for that.",
    "# What to hand back\n\nOnly your last message is returned. Start with the conclusion, give the evidence for it, and be brief.",
  ];
  return { agent: "delegate", task: sections.join("\n\n"), label: oneLine(question, 48) };
}
