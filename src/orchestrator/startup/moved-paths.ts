import { join, relative } from "node:path";
import { isWithin } from "../../platform/project.ts";
import { visitField } from "../storage/row-edits.ts";

// The stored paths that must follow a checkout when it moves. A script's args and the results that it has received
// are left out, because its replay must see the same values. Add any new field that holds a path which we act on.

const planPaths = [
  "cwd",
  "reads",
  "output.path",
  "agent.skillPaths",
  "agent.extensions",
  "agent.extraExtensions",
  "worktree.source",
  "worktree.commonDirectory",
  "worktree.path",
  "worktree.seed.path",
  "sharedWorktree.path",
  "takesOver.answer.outputPath",
];

/** The fields of entries, applies and schedules. A field that holds a list stands for each of its items. */
const storedPaths = [
  ...["cwd", "scriptPath", "template.path", "nested", "pi", "agentDirectory"].map((field) => `spec.${field}`),
  ...planPaths.map((field) => `children.${field}`),
  ...["outcome.outputPath", "answer.outputPath", "capture.patchPath", "receiptPath"],
  ...["source", "steps.logPath", "train.commonDirectory", "train.path"],
  ...["cwd", "source.path", "pi", "agentDirectory"].map((field) => `request.${field}`),
];

export interface Move {
  from: string;
  to: string;
}

/** Changes a stored record in place. For each path, the first move that covers it applies. */
export function movePaths(record: unknown, moves: Move[]): void {
  const moved = (path: unknown): unknown => {
    if (Array.isArray(path)) return path.map(moved);
    const move = typeof path === "string" && moves.find(({ from }) => isWithin(from, path));
    return move ? join(move.to, relative(move.from, path)) : path;
  };

  for (const field of storedPaths) {
    visitField(record, field, (holder, name) => {
      holder[name] = moved(holder[name]);
    });
  }
}
