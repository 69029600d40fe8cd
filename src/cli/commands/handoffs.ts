import {
  awaitsDecision,
  type ChangedFile,
  type CleanReport,
  type HandoffView,
  overlapsOf,
  pathsOf,
} from "../../api/handoffs.ts";
import type { HostApi } from "../../api/methods.ts";
import { hasCode, messageOf } from "../../base/errors.ts";
import { joinFacts, nameSome, oneLine, plainText } from "../../base/text.ts";
import { describeClean, describeKept } from "../../format/handoffs.ts";
import { describeHandoff } from "../../format/runs.ts";
import type { Invocation } from "../invocation.ts";

/** Lists the handoffs that wait for a decision, and the files that several of them change. */
export async function handoffs(invocation: Invocation): Promise<void> {
  const client = invocation.connectIfStore();
  const runs = (await client?.call("status", { limit: 1 }))?.runs ?? [];
  const changes = new Map<{ key: string; handoff: HandoffView }, ChangedFile[]>();

  for (const { id: run, children } of runs) {
    for (const { key, handoff } of children) {
      if (handoff?.run !== run || !awaitsDecision(handoff)) continue;
      const request = { run, key, against: "base", isFresh: false, env: invocation.env } as const;
      try {
        const files = handoff.state === "ready" ? await client?.call("handoff.files", request) : [];
        changes.set({ key, handoff }, files ?? []);
      } catch (error) {
        if (!hasCode(error, "git_failed")) throw error;
        const note = `Git cannot read this handoff: ${oneLine(messageOf(error), 300)}. Its patch is still in ${handoff.patchPath}`;
        const notes = [...handoff.notes, note];
        changes.set({ key, handoff: { ...handoff, state: "attention", notes } }, []);
      }
    }
  }

  const overlaps = [...overlapsOf(changes)];
  const listed = [...changes].map(([{ key, handoff }, files]) => {
    const own = new Set(files.flatMap(pathsOf));
    return {
      key: handoff.lane ?? key,
      ...handoff,
      files: [...own],
      overlaps: overlaps.map(([path]) => path).filter((path) => own.has(path)),
    };
  });

  invocation.print(listed, () => {
    const lines = listed.flatMap((each) => [
      `${each.run} ${each.key}  ${joinFacts(describeHandoff(each), each.revision > 1 && `revision ${each.revision}`, each.overlaps.length > 0 && `overlaps in ${nameSome(each.overlaps, 3)}`)}`,
      ...each.notes.map((note) => `  ${note}`),
    ]);
    return lines.length > 0 ? lines.map(plainText) : ["Nothing waits for review."];
  });
}

export async function discard(invocation: Invocation, run: string, keys: string[]): Promise<void> {
  const client = invocation.connectForRun(run);
  const discarded = await client.call("handoffs.discard", { run, keys });
  const { kept } = await client.call("handoffs.release", {
    handoffs: discarded.map((key) => ({ run, key })),
  });

  const summary =
    discarded.length > 0
      ? `Discarded ${nameSome(discarded)}. To undo this: pi-lanes bring-back ${run}`
      : "No handoff of that run waits for a decision.";
  invocation.print({ discarded, kept }, () => [summary, ...kept.map(describeKept)].map(plainText));
}

export async function bringBack(invocation: Invocation, run: string, keys: string[]): Promise<void> {
  const broughtBack = await invocation.connectForRun(run).call("handoffs.bringBack", { run, keys });

  invocation.print({ broughtBack }, () => [
    broughtBack.length > 0
      ? `Brought back ${nameSome(broughtBack)}.`
      : "No handoff of that run is discarded or superseded.",
  ]);
}

export async function branch(
  invocation: Invocation,
  request: HostApi["handoff.branch"]["params"],
): Promise<void> {
  const { run, name } = request;
  const { commit } = await invocation
    .connectForRun(run)
    .call("handoff.branch", { ...request, env: invocation.env });

  invocation.print({ branch: name, commit }, () => [
    plainText(`The branch ${name} is now at ${commit.slice(0, 12)}.`),
  ]);
}

export async function clean(invocation: Invocation): Promise<void> {
  const report: CleanReport = (await invocation
    .connectIfStore()
    ?.call("handoffs.clean", { env: invocation.env })) ?? { removed: [], kept: [], expired: 0 };

  invocation.print(report, () => [describeClean(report), ...report.kept.map(describeKept)].map(plainText));
}
