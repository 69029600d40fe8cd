import type { ResumeRequest } from "../../api/methods.ts";
import { LanesError } from "../../base/errors.ts";
import { branchChange } from "../children/branch.ts";
import { continuation, promptEntries } from "../children/continuation.ts";
import { releasesOfStale } from "../children/intervention.ts";
import {
  type Child,
  currentChildren,
  endsAllWork,
  isSettled,
  lostHostCommands,
  openQuestions,
  outcomeOf,
  type RunState,
} from "../domain/state.ts";
import { checkBudget, reachedLimit } from "../state/budget.ts";
import type { Run, RunChild } from "../state/run.ts";
import type { Services } from "../state/services.ts";
import { checkHasRoom, checkIsPriced, checkWithinUserLimits } from "../state/spending.ts";
import type { Entry } from "../storage/schemas/entries.ts";
import { type Consent, decideReplay } from "./replay.ts";

// A resumed run behaves as if it had never stopped. Everything that one resume does is recorded in one transaction.

type Batch = [Run, Entry[]];
type Request = Omit<ResumeRequest, "run" | "env">;

/** Resumes one child, or the whole run if the request has no key. */
export async function resume(services: Services, run: Run, request: Request): Promise<void> {
  const { id, key, message, isModel, isConfirmed, replay } = request;
  const consent = replay === false ? "never" : isConfirmed ? "given" : "ask";

  await commit(services, run, async () => {
    if (run.state.acceptedRequests.has(id)) return [];
    if (isModel) checkBudget(run);
    if (isModel && run.parent?.child.phase.state === "settled")
      throw new LanesError(
        "cannot_resume",
        `Run ${run.id} was a part of a child that has ended. Retry it instead.`,
      );

    const limits = limitChange(run, request);
    const target = key === undefined ? undefined : { run, child: run.child(key) };
    const work = target
      ? await planChild(services, target, consent, continuation, message)
      : await planRun(services, run, consent);
    const pauses = [...(await pauseChanges(run, request, work)), probeNow(run, isModel)];
    return [
      [run, [{ type: "request.accepted", id }, ...limits]],
      ...work,
      ...pauses,
      ...releasesOfStale(run),
    ];
  });
}

/** Sends a child a message, and records `alongside` with it. Replays the script only if that needs no confirmation. */
export async function sendBack(
  services: Services,
  runChild: RunChild,
  message: string,
  alongside: Batch,
): Promise<void> {
  await commit(services, runChild.run, async () => [
    alongside,
    ...(await planChild(services, runChild, "unasked", promptEntries, message)),
  ]);
}

/** Plans and records a change. Plans again if the run changed during the planning, so an error from then is ignored. */
async function commit({ closing }: Services, run: Run, plan: () => Promise<Batch[]>): Promise<void> {
  const isStopping = (): boolean =>
    run.family().some(({ state }) => [...state.unsettled].some(({ stop }) => stop));
  // A retry that starts meanwhile would do the same work.
  const position = (): string =>
    JSON.stringify([run.latestRetry().id, ...run.family().map(({ state }) => positionOf(state))]);

  while (true) {
    await run.until(() => !isStopping(), closing);
    const before = position();
    const batches = await plan().catch((error: unknown) => {
      if (position() === before) throw error;
    });
    if (!batches || position() !== before || isStopping()) continue;

    return run.recordAll(...batches);
  }
}

/** Returns the parts of a run's state that the plan of a resume depends on. */
function positionOf({ received, decidedCalls, replays, acceptedRequests, ending, children }: RunState) {
  const progress = [...children.values()].map(({ phase, prompt }) => [
    phase.state === "settled",
    prompt.number,
    prompt.gated?.state,
  ]);
  return [received.length, decidedCalls.size, replays, acceptedRequests.size, ending?.state, progress];
}

async function planChild(
  services: Services,
  { run, child }: RunChild,
  consent: Consent,
  entriesFor: typeof promptEntries,
  message: string | undefined,
): Promise<Batch[]> {
  const own = await entriesFor(services.agent, { run, child }, message);
  const resumed = isUnfinished(child) ? [child] : undefined;
  const { entries, siblings } = await decideReplay(services, run, resumed, consent);
  const others = siblings.filter((each) => each !== child);
  const wasInterrupted = child.phase.state === "paused" && child.phase.pause.cause === "interrupted";

  return [
    [run, [...entries, ...own]],
    ...(await planNested(services, run, message && !wasInterrupted && !isUnfinished(child) ? [] : [child])),
    ...(await planChildren(services, run, others)),
  ];
}

async function planRun(services: Services, run: Run, consent: Consent): Promise<Batch[]> {
  const { state } = run;
  const paused = [...state.unsettled].filter(
    (child) => child.pauseRequest ?? (child.phase.state === "paused" && openQuestions(child).length === 0),
  );
  const unfinished = state.ending || (paused.length === 0 && !isHeld(run)) ? childrenToContinue(state) : [];
  const resumed = state.ending || unfinished.length > 0 ? unfinished : undefined;
  const { entries, siblings, isReplayed } = await decideReplay(services, run, resumed, consent);

  const continued = isReplayed ? siblings : consent === "never" || !state.ending ? unfinished : [];
  const children = [...new Set([...paused, ...continued])];
  if (continued.some(({ attempts }) => attempts.length === 0)) checkBudgetForUser(run);
  if (isSettled(state) && !isReplayed && children.length === 0)
    throw new LanesError(
      "cannot_resume",
      `Run ${run.id} has ended, and its script waits for no child. Name a child to continue it, or retry the run.`,
    );

  const released = lostHostCommands(state).map(({ name }): Entry => ({ type: "command.released", name }));
  const others = [...state.unsettled].filter((child) => !children.includes(child));
  return [
    [run, [...entries, ...released]],
    ...(await planChildren(services, run, children)),
    ...(await planNested(services, run, others)),
  ];
}

function isHeld(run: Run): boolean {
  return run
    .family()
    .some(({ state }) => state.pauseRequest || state.isStale || lostHostCommands(state).length > 0);
}

/** Returns the children to resume. Skips failures that the script has handled, because they did not stop the run. */
function childrenToContinue(state: RunState): Child[] {
  const hasOutlivedFailures = !state.ending || endsAllWork(state.ending);
  return currentChildren(state).filter(
    (child) =>
      isUnfinished(child) &&
      !(hasOutlivedFailures && child.isReceived && outcomeOf(child)?.state === "failed"),
  );
}

function checkBudgetForUser(run: Run): void {
  const spent = reachedLimit(run, "hard");
  if (spent)
    throw new LanesError(
      "budget_exhausted",
      `Run ${run.id} has spent its budget of ${spent}, so no other child starts. Retry it with a larger --usage-budget.`,
    );
}

async function planChildren(services: Services, run: Run, children: Child[]): Promise<Batch[]> {
  const entries = await Promise.all(children.map((child) => continuation(services.agent, { run, child })));
  return [[run, entries.flat()], ...(await planNested(services, run, children))];
}

/** Resumes the nested runs of these children that are paused, or that were stopped together with their parent. */
async function planNested(services: Services, run: Run, parents: Child[]): Promise<Batch[]> {
  const batches: Batch[] = [];

  for (const nested of run.nested(parents)) {
    const { ending, pauseRequest } = nested.state;
    const wasStoppedWithParent =
      ending?.state === "stopped" && ending.withParent && !nested.parent?.child.success;
    // A run that its parent has retried since is no longer wanted.
    if (ending && (!wasStoppedWithParent || nested.latestRetry() !== nested)) continue;

    const { entries, siblings } = await decideReplay(services, nested, ending && [], "given");
    const rest = ending
      ? await planChildren(services, nested, siblings)
      : await planRun(services, nested, "given");
    batches.push(
      [nested, [...entries, ...(pauseRequest ? [{ type: "run.unpaused" } as const] : [])]],
      ...rest,
    );
  }
  return batches;
}

/** Returns whether the child failed or was stopped, and has never given a successful answer. */
function isUnfinished(child: Child): boolean {
  const outcome = outcomeOf(child);
  return outcome !== undefined && outcome.state !== "complete" && !child.success;
}

/** Returns the entry for new spending limits. Throws if a limit would pause the run again at once. */
function limitChange(run: Run, { maxCostUsd, maxTokens, isModel }: Request): Entry[] {
  const asked = {
    ...(maxCostUsd !== undefined && { maxCostUsd }),
    ...(maxTokens !== undefined && { maxTokens }),
  };
  let { userLimits, leadLimits } = run.state;

  if (isModel) {
    checkWithinUserLimits(asked, run.root.state.userLimits);
    leadLimits = { ...leadLimits, ...asked };
  } else {
    userLimits = { ...userLimits, ...asked };
    leadLimits = Object.fromEntries(Object.entries(leadLimits).filter(([name]) => !(name in asked)));
  }

  if (!isModel && maxCostUsd) checkIsPriced(run, userLimits);
  checkHasRoom(run, userLimits, leadLimits);
  for (const above of run.enclosing().slice(1))
    checkHasRoom(above, above.state.userLimits, above.state.leadLimits);
  return Object.keys(asked).length > 0 ? [{ type: "run.limited", userLimits, leadLimits }] : [];
}

/** Ends the pause of the run. When one child is resumed out of the user's pause, the others stay paused. */
async function pauseChanges(
  run: Run,
  { key, isModel, isConfirmed }: Request,
  work: Batch[],
): Promise<Batch[]> {
  const { root, state } = run;
  const child = key === undefined ? undefined : run.child(key);
  const above = run
    .enclosing()
    .slice(1)
    .find((each) => each.state.pauseRequest && each.state.pauseRequest.cause !== "outage");
  if (above)
    throw new LanesError(
      "cannot_resume",
      `Run ${run.id} is part of run ${above.id}, which is paused. Resume that run.`,
    );

  const pause = state.pauseRequest;
  const targets = (): Child[] => (child ? [child] : [...state.unsettled]);
  const requests = [pause, ...targets().map(({ pauseRequest }) => pauseRequest)];
  const continued = work
    .filter(([each]) => each === run)
    .flatMap(([, all]) =>
      all.flatMap((entry) => (entry.type === "child.prompted" ? run.child(entry.key) : [])),
    );
  const isUsers =
    requests.some((each) => each?.cause === "user" || each?.cause === "branch") ||
    continued.some(({ wasPausedByUser }) => wasPausedByUser);
  if (isModel && isUsers)
    throw new LanesError("not_allowed", "The run is waiting for the user, and only the user can resume it.");

  const entries: Entry[] = pause ? [{ type: "run.unpaused" }] : [];
  if (child && pause?.cause === "user") {
    const others = [...state.unsettled].filter((each) => each !== child);
    entries.push(
      ...others.map(({ plan }): Entry => ({ type: "child.pauseRequested", key: plan.key, pause })),
    );
  }

  const released = targets().filter(({ phase }) => phase.state === "paused");
  const continuesInCheckout = [...continued.filter(isUnfinished), ...released].some(
    (each) => !run.handoffOf(each),
  );
  const change = pause?.cause === "branch" || continuesInCheckout ? await branchChange(run) : undefined;
  // A pause for a branch change has already warned the user.
  if (change && pause?.cause !== "branch" && !isConfirmed)
    throw new LanesError("confirmation_needed", `${change.text} Its children would continue there.`);
  if (change) entries.push({ type: "run.branchSeen", branch: change.branch });

  const isRootHeld = root !== run && root.state.pauseRequest !== undefined;
  return [
    [run, entries],
    [root, isRootHeld ? [{ type: "run.unpaused" }] : []],
  ];
}

/** Lets one child try the provider now, despite any retry time, because the user may have changed their key or plan. */
function probeNow({ root }: Run, isModel: boolean | undefined): Batch {
  const outages = isModel ? [] : [...root.state.outages.values()];
  const now = root.now();
  if (!isModel) root.resumedAt = now;
  const probes = outages.map((outage) => ({ ...outage, since: now, retryAt: now }));
  return [root, probes.map((outage) => ({ type: "provider.refused", outage }))];
}
