import { createWriteStream } from "node:fs";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import { transcriptText } from "../../format/transcript.ts";
import type { AgentDriver } from "../ports/agent-driver.ts";
import { write } from "../state/exports.ts";
import type { Run } from "../state/run.ts";

// The files that a run of `spawn_sub` has beside `result.md`.

export async function exportTaskFile({ state: { spec }, layout }: Run): Promise<void> {
  if (spec.isSpawnSub) await write(join(layout.folder, "brief.md"), `${spec.args.task}\n`);
}

/** Writes `log` and then `exit`, so a reader that waits for `exit` finds every file. A stopped run gets no `exit`. */
export async function exportLogAndExit(agent: AgentDriver, { state, layout }: Run): Promise<void> {
  if (!state.spec.isSpawnSub) return;

  const [child] = state.children.values();
  const messages = child ? readLog(agent, layout.session(child.plan)) : [];
  await pipeline(messages, createWriteStream(join(layout.folder, "log")));

  const wasStopped = child?.phase.state === "settled" && child.phase.outcome.state === "stopped";
  if (state.ending?.state !== "stopped" && !wasStopped)
    await write(join(layout.folder, "exit"), state.ending?.state === "complete" ? "0\n" : "1\n");
}

async function* readLog(agent: AgentDriver, sessionFile: string): AsyncIterable<string> {
  for (let after = 0, hasMore = true; hasMore; ) {
    const page = await agent.readTranscript(sessionFile, { take: "first", after });
    yield* page.items.map(transcriptText);
    ({ end: after, hasMore } = page);
  }
}
