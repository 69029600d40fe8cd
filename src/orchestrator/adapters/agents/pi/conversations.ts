import { createWriteStream, existsSync } from "node:fs";
import { open, rename } from "node:fs/promises";
import { pipeline } from "node:stream/promises";
import { ifMissing } from "../../../../base/errors.ts";
import { blocksOf } from "../../../../pi-support/session-entries.ts";
import { entriesIn } from "../../../../pi-support/session-file.ts";
import { resolveRealPath } from "../../../../platform/project.ts";
import type { AgentDriver, ConversationSource, ModelResponse } from "../../../ports/agent-driver.ts";

// Reads and copies pi's session files.

export async function* readResponses(file: string, skippedEntries: number): AsyncIterable<ModelResponse> {
  if (!existsSync(file)) return;

  let toSkip = skippedEntries;
  for await (const { entry } of entriesIn(file)) {
    const { type, message } = entry;
    if (type === "session" || toSkip-- > 0 || message?.role !== "assistant") continue;
    yield {
      isWhole: message.stopReason !== "error" && message.stopReason !== "aborted",
      calledTools: blocksOf(message).flatMap(({ type, name = "" }) => (type === "toolCall" ? name : [])),
    };
  }
}

/** Copies a session up to the leaf, because pi continues from the last entry in a file and ignores other branches. */
export async function copyConversation(
  { file, leaf, cwd, forkId }: ConversationSource,
  target: string,
): ReturnType<AgentDriver["copyConversation"]> {
  if (!existsSync(file)) return undefined;

  const header = { cwd, ...(forkId && { id: forkId, parentSession: file }) };
  const draft = createWriteStream(`${target}.partial`, { mode: 0o600, flush: true });
  let [entries, isComplete] = [0, leaf === undefined];

  await pipeline(async function* () {
    for await (const { entry, line } of entriesIn(file)) {
      const isHeader = entry.type === "session";
      if (!isHeader) entries++;
      yield `${isHeader ? JSON.stringify({ ...entry, ...header }) : line}\n`;
      if (leaf === undefined || entry.id !== leaf) continue;
      isComplete = true;
      return;
    }
  }, draft);
  if (!isComplete) return undefined;

  await rename(draft.path, target);
  return { offset: draft.bytesWritten, entries };
}

/**
 * Removes an outdated folder from a session's header. pi works in the folder that the header names, or else in the
 * folder where it starts. The header keeps its length, because the journal holds byte offsets into the file.
 */
export async function moveConversation(file: string, cwd: string): Promise<void> {
  const handle = await open(file, "r+").catch(ifMissing);
  if (!handle) return;

  try {
    for await (const { entry, end } of entriesIn(file)) {
      const { cwd: named, ...header } = entry as typeof entry & { cwd?: string };
      if (entry.type !== "session" || named === undefined || named === resolveRealPath(cwd)) return;

      const line = Buffer.alloc(end, " ");
      line.write(JSON.stringify(header));
      await handle.write(line, 0, end, 0);
      return await handle.sync();
    }
  } finally {
    await handle.close();
  }
}
