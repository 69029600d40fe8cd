import { createWriteStream } from "node:fs";
import { rename } from "node:fs/promises";
import { pipeline } from "node:stream/promises";
import { hasCode } from "../../protocol/errors.ts";
import { entriesIn } from "../../protocol/session-file.ts";
import type { Placed } from "../store/runs.ts";

/** A conversation that a child's own starts as a copy of. */
interface Source {
  file: string;
  /** The last entry to take. pi goes on from the last in the file, and passes over other branches. */
  leaf?: string;
  header: object;
  isGone: string;
}

function sourceOf({ run, child: { plan } }: Placed): Source | undefined {
  const conversation = plan.isFork && run.state.spec.heritage?.conversation;
  if (conversation) {
    return {
      ...conversation,
      header: { id: plan.id, cwd: plan.cwd, parentSession: conversation.file },
      isGone: `The conversation that it was to fork is gone from ${conversation.file}. Launch it with context: "fresh".`,
    };
  }
  if (!plan.continues) return undefined;

  const earlier = run.runs.at(plan.continues);
  return {
    file: earlier.run.layout.session(earlier.child.plan),
    // The session keeps its id, by which providers find its cached prompt.
    header: { cwd: plan.cwd },
    isGone: `The session of "${earlier.child.plan.key}" is gone, so it cannot be continued. Launch a new child.`,
  };
}

/** Starts the session of a child that continues or forks a conversation, in its own folder. */
export async function inheritSession({ run, child }: Placed): Promise<void> {
  const source = child.inheritedEntries === undefined && sourceOf({ run, child });
  if (!source) return;

  const target = run.layout.session(child.plan);
  const draft = createWriteStream(`${target}.partial`, { mode: 0o600, flush: true });
  let entries = 0;

  await pipeline(async function* () {
    for await (const { entry, line } of entriesIn(source.file)) {
      const isHeader = entry.type === "session";
      if (!isHeader) entries++;
      yield `${isHeader ? JSON.stringify({ ...entry, ...source.header }) : line}\n`;
      if (source.leaf && entry.id === source.leaf) return;
    }
    if (source.leaf) throw new Error(source.isGone);
  }, draft).catch((error: unknown) => {
    throw hasCode(error, "ENOENT") ? new Error(source.isGone) : error;
  });

  await rename(draft.path, target);
  run.record({ type: "child.inherited", key: child.plan.key, offset: draft.bytesWritten, entries });
}
