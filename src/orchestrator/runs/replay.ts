import { LanesError } from "../../base/errors.ts";
import { nameSome } from "../../base/text.ts";
import { type Child, endsAllWork, isSettled, outcomeForScript } from "../domain/state.ts";
import { isOutdatedFailure, planRewind, type RewindPlan } from "../scripts/rewind-plan.ts";
import type { Run } from "../state/run.ts";
import type { Services } from "../state/services.ts";
import type { Entry } from "../storage/schemas/entries.ts";

// Decides whether resuming some children replays their run's script.

/**
 * Whether the user agrees to a replay that has consequences. With `ask` such a replay throws `confirmation_needed`,
 * and with `unasked` it is left out. With `never` there is no replay at all.
 */
export type Consent = "ask" | "given" | "unasked" | "never";

export interface Replay {
  isReplayed: boolean;
  entries: Entry[];
  /** The children that must continue, because the replayed script waits for them. */
  siblings: Child[];
}

const noReplay: Replay = { isReplayed: false, entries: [], siblings: [] };

/** Decides on a replay. `resumed` are the unfinished children that are being resumed, and is absent for a follow-up. */
export async function decideReplay(
  services: Services,
  run: Run,
  resumed: Child[] | undefined,
  consent: Consent,
): Promise<Replay> {
  const { state } = run;
  // A retry continues the same children, whether or not this run's script is replayed.
  if (resumed?.length && consent !== "unasked") checkNoRetryIsRunning(run);

  const wanted = resumed?.filter(({ supersededAt }) => supersededAt === undefined);
  if (!wanted || wanted.length !== resumed?.length || consent === "never") return noReplay;
  if (!state.ending && !state.received.some(({ outcome }) => isOutdatedFailure(state, outcome, wanted)))
    return noReplay;

  const plan = await planRewind(services, run, wanted);
  const wasCutOff = state.ending !== undefined && endsAllWork(state.ending);
  if (plan.endsAnyway && (plan.forgetsFailures || !wasCutOff || wanted.length > 0)) return noReplay;

  const warnings = consequencesOf(run, plan);
  if (consent === "unasked" && warnings.length > 0) return noReplay;
  checkNoRetryIsRunning(run);
  if (consent === "ask" && warnings.length > 0)
    throw new LanesError(
      "confirmation_needed",
      `Resuming replays the script of run ${run.id} as if nothing had failed. ${warnings.join(" ")}`,
    );

  const reason = "Stopped: the script started it because of a failure, and the failed child was resumed.";
  const stopping = plan.superseded
    .filter(({ phase }) => phase.state !== "settled")
    .map(({ plan: { key } }): Entry => ({ type: "child.stopping", key, reason }));
  return {
    isReplayed: true,
    entries: [{ type: "script.rewound", ...plan.rewind }, ...stopping],
    siblings: plan.awaited.filter(
      (child) => wanted.includes(child) || outcomeForScript(child)?.state === "stopped",
    ),
  };
}

function consequencesOf(run: Run, { superseded }: RewindPlan): string[] {
  const retry = run.latestRetry();
  const applied = [...run.state.handoffs.values()].flatMap((child) => {
    const worktree = run.handoffOf(child)?.worktree;
    return worktree?.applications.length ? (worktree.lane ?? child.plan.key) : [];
  });

  return [
    superseded.length > 0 &&
      `The script has started other work because of the failure: ${nameSome(superseded.map(({ plan }) => plan.key))}. That work is reused where the script asks for it again, and is otherwise not used.`,
    retry !== run && `The run has since been retried as ${retry.id}, so some work may be paid for again.`,
    applied.length > 0 && `Some of its work has already been applied: ${nameSome(applied)}.`,
  ].filter((text) => typeof text === "string");
}

function checkNoRetryIsRunning(run: Run): void {
  const retry = run.latestRetry();
  if (retry === run || isSettled(retry.state)) return;
  throw new LanesError(
    "still_running",
    `Run ${retry.id}, a retry of this run, is doing the same work now. Wait for it, or stop it.`,
  );
}
