import { createReadStream, createWriteStream } from "node:fs";
import { rename } from "node:fs/promises";
import { createInterface } from "node:readline";
import { pipeline } from "node:stream/promises";
import { hasCode } from "../../protocol/errors.ts";
import { parseEntry } from "../../protocol/transcript.ts";
import type { Placed } from "../store/runs.ts";

/** Starts the session of a child that continues another as a copy of that one's, in its own folder. */
export async function inheritSession({ run, child }: Placed): Promise<void> {
  const { plan } = child;
  if (!plan.continues || child.inheritedEntries !== undefined) return;

  const source = run.runs.at(plan.continues);
  const target = run.layout.session(plan);
  const draft = createWriteStream(`${target}.partial`, { mode: 0o600, flush: true });
  let entries = 0;

  await pipeline(async function* () {
    for await (const line of createInterface(
      createReadStream(source.run.layout.session(source.child.plan)),
    )) {
      const entry = parseEntry(line);
      // The session keeps its id, by which providers find its cached prompt.
      if (entry?.type === "session") yield `${JSON.stringify({ ...entry, cwd: plan.cwd })}\n`;
      else if (entry) {
        entries++;
        yield `${line}\n`;
      }
    }
  }, draft).catch((error: unknown) => {
    if (!hasCode(error, "ENOENT")) throw error;
    throw new Error(
      `The session of "${source.child.plan.key}" is gone, so it cannot be continued. Launch a new child.`,
    );
  });

  await rename(draft.path, target);
  run.record({ type: "child.inherited", key: plan.key, offset: draft.bytesWritten, entries });
}
