import { hash } from "node:crypto";
import { mkdir, rm } from "node:fs/promises";
import { dirname, join } from "node:path";
import writeFileAtomic from "write-file-atomic";
import { plainText } from "../../base/text.ts";
import { childNodeId } from "../../format/labels.ts";
import { exactResult } from "../../format/runs.ts";
import { resumedRunsFolder } from "../../platform/project.ts";
import type { Run } from "./run.ts";
import { handoffView, runDetail, runView, terminalOutcomeOf } from "./views.ts";

// Files for other tools. They are written from the journal, and never read back.

export async function write(file: string, text: string): Promise<void> {
  await mkdir(dirname(file), { recursive: true, mode: 0o700 });
  await writeFileAtomic(file, text, { fsync: false });
}

function asJson(value: object): string {
  return `${JSON.stringify(value, null, 2)}\n`;
}

export async function markActive(run: Run): Promise<void> {
  await write(run.layout.activeMarker, "");
}

export async function unmarkActive(run: Run): Promise<void> {
  await rm(run.layout.activeMarker, { force: true });
}

export async function exportStatus(run: Run): Promise<void> {
  await write(run.layout.status, asJson(runView(run)));
}

export async function exportManifest(run: Run): Promise<void> {
  const handoffs = [...run.state.handoffs.values()].flatMap((child) => {
    const handoff = run.handoffOf(child);
    if (!handoff) return [];

    const { lane, captures } = handoff.worktree;
    const commit = captures.at(-1)?.commit;
    return { key: lane ?? child.plan.key, runId: child.plan.id, commit, ...handoffView(handoff) };
  });

  if (handoffs.length > 0) await write(run.layout.manifest, asJson({ version: 1, runId: run.id, handoffs }));
}

/** Writes the full result. A lead's notification holds only its start. */
export async function exportResult({ state: { ending }, layout }: Run): Promise<void> {
  if (ending?.state === "complete") await write(layout.result, `${exactResult(ending.result)}\n`);
  if (ending?.state !== "failed") return;

  const returned = ending.result === undefined ? [] : [exactResult(ending.result)];
  await write(layout.result, `${[plainText(ending.problem.message), ...returned].join("\n\n")}\n`);
}

/** Removes the files that say that a resumed run has ended, and leaves a marker for a lead that has stopped watching it. */
export async function exportReopening(store: string, { id, state: { spec }, layout }: Run): Promise<void> {
  for (const file of [layout.result, layout.receipt, join(layout.folder, "exit")])
    await rm(file, { force: true });

  const owner = spec.parent ? childNodeId(spec.parent.run, spec.parent.key) : spec.lead?.id;
  if (owner && !spec.scheduleId) await write(join(resumedRunsFolder(store, owner), id), "");
}

export async function exportReceipt(run: Run): Promise<void> {
  const { spec, ending, startedAt } = run.state;
  const { usage, missionId, children } = runDetail(run);
  const workflow = {
    name: spec.name,
    path: spec.scriptPath,
    packaged: spec.isPackaged ?? false,
    sha256: hash("sha256", spec.script),
  };
  const terminalOutcome = terminalOutcomeOf(run.state);

  const header = { version: 1, runId: run.id, workflow, missionId, startedAt };
  await write(run.layout.receipt, asJson({ ...header, ...ending, terminalOutcome, usage, children }));
}
