import { existsSync } from "node:fs";
import { entriesIn } from "../../protocol/session-file.ts";
import { blocksOf, contactTool, handInTool, type TranscriptMessage } from "../../protocol/transcript.ts";
import { readingTools } from "../agents/tools.ts";
import type { Placed } from "../store/runs.ts";

// What a child that has ended did, going by its session file.

export function hasCalledWritingTool(placed: Placed): Promise<boolean> {
  const harmless = [...readingTools, handInTool, contactTool];
  return hasMessage(placed, (message) =>
    blocksOf(message).some(({ type, name = "" }) => type === "toolCall" && !harmless.includes(name)),
  );
}

/** Whether its model ever gave a whole response, which was paid for. */
export function hasTakenStep(placed: Placed): Promise<boolean> {
  return hasMessage(
    placed,
    ({ role, stopReason }) => role === "assistant" && stopReason !== "error" && stopReason !== "aborted",
  );
}

/** A conversation that it forked or followed on from is not its own. One that a retry took up is. */
async function hasMessage(
  { run, child }: Placed,
  fits: (message: TranscriptMessage) => boolean,
): Promise<boolean> {
  const session = run.layout.session(child.plan);
  if (!existsSync(session)) return false;
  let inherited = child.plan.takesUp ? 0 : (child.inheritedEntries ?? 0);

  for await (const { entry } of entriesIn(session)) {
    if (entry.type === "session" || inherited-- > 0) continue;
    if (entry.message && fits(entry.message)) return true;
  }
  return false;
}
