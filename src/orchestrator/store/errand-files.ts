import { createWriteStream, existsSync } from "node:fs";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import { entriesIn } from "../../protocol/session-file.ts";
import { conversationOf, logText } from "../../protocol/transcript.ts";
import { write } from "./exports.ts";
import type { Run } from "./runs.ts";

// The files that a run of `spawn_sub` has beside `result.md`.

export async function exportBrief({ state: { spec }, layout }: Run): Promise<void> {
  if (spec.isErrand) await write(join(layout.folder, "brief.md"), `${spec.args.task}\n`);
}

/** `exit` comes last, so whoever waits for it finds the rest. A run that was stopped has none. */
export async function exportLogAndExit({ state, layout }: Run): Promise<void> {
  if (!state.spec.isErrand) return;

  const [child] = state.children.values();
  const session = child && layout.session(child.plan);
  await pipeline(
    async function* () {
      if (!session || !existsSync(session)) return;
      for await (const { entry } of entriesIn(session))
        yield* conversationOf([entry]).map(({ message }) => logText(message));
    },
    createWriteStream(join(layout.folder, "log")),
  );

  const wasStopped = child?.phase.state === "settled" && child.phase.outcome.state === "stopped";
  if (state.ending?.state !== "stopped" && !wasStopped)
    await write(join(layout.folder, "exit"), state.ending?.state === "complete" ? "0\n" : "1\n");
}
