import type { ResumeRequest } from "../../api/methods.ts";
import { LanesError } from "../../base/errors.ts";
import { branchChange } from "../children/branch.ts";
import { continuation, prompting } from "../children/continuation.ts";
import { releaseIfStale } from "../children/intervention.ts";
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

// Resume means "as if it had never stopped". All that one resume does is recorded in one transaction.

type Batch = [Run, Entry[]];
type Request = Omit<ResumeRequest, "run" | "env">;

/** Without a key, lets all of a run go on. With one, continues that child. */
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
    const work =
      key === undefined
        ? await ofRun(services, run, consent)
        : await ofChild(
            services,
            { run, child: run.child(key) },
            consent,
            () => continuation(services.agent, { run, child: run.child(key) }, message),
            message,
          );
    const pauses = [...(await pauseChanges(run, request, work)), probeNow(run, isModel)];
    return [[run, [{ type: "request.accepted", id }, ...limits]], ...work, ...pauses];
  });

  releaseIfStale(run);
}

/** Sends a child comments or a conflict, with `alongside` in the same transaction. It replays only what needs no question. */
export async function sendBack(
  services: Services,
  runChild: RunChild,
  message: string,
  alongside: Batch,
): Promise<void> {
  await commit(services, runChild.run, async () => [
    alongside,
    ...(await ofChild(
      services,
      runChild,
      "unasked",
      () => prompting(services.agent, runChild, message),
      message,
    )),
  ]);
}

/** Plans again until the run has stood still for as long as the planning took. */
async function commit({ closing }: Services, run: Run, plan: () => Promise<Batch[]>): Promise<void> {
  const isStopping = (): boolean =>
    run.family().some(({ state }) => [...state.unsettled].some(({ stop }) => stop));
  const position = (): string =>
    JSON.stringify(
      run
        .family()
        .map(({ state }) => [
          [
            state.received.length,
            state.decidedCalls.size,
            state.replays,
            state.acceptedRequests.size,
            state.ending?.state,
          ],
          [...state.children.values()].map(({ phase, prompt }) => [
            phase.state === "settled",
            prompt.number,
            prompt.gated?.state,
          ]),
        ]),
    );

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

async function ofChild(
  services: Services,
  { run, child }: RunChild,
  consent: Consent,
  entriesFor: () => Promise<Entry[]>,
  message: string | undefined,
): Promise<Batch[]> {
  const own = await entriesFor();
  const { entries, siblings } = await decideReplay(
    services,
    run,
    isUnfinished(child) ? [child] : undefined,
    consent,
  );
  const wasInterrupted = child.phase.state === "paused" && child.phase.pause.cause === "interrupted";

  return [
    [run, [...entries, ...own]],
    ...(await ofNested(services, run, message && !wasInterrupted && !isUnfinished(child) ? [] : [child])),
    ...(await ofChildren(
      services,
      run,
      siblings.filter((each) => each !== child),
    )),
  ];
}

async function ofRun(services: Services, run: Run, consent: Consent): Promise<Batch[]> {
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
    ...(await ofChildren(services, run, children)),
    ...(await ofNested(services, run, others)),
  ];
}

function isHeld(run: Run): boolean {
  return run
    .family()
    .some(({ state }) => state.pauseRequest || state.isStale || lostHostCommands(state).length > 0);
}

/** A failure that the script had dealt with, and lived on after, is no part of what stopped the run. */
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

async function ofChildren(services: Services, run: Run, children: Child[]): Promise<Batch[]> {
  const entries = await Promise.all(children.map((child) => continuation(services.agent, { run, child })));
  return [[run, entries.flat()], ...(await ofNested(services, run, children))];
}

/** The runs of these children that are paused, or that were stopped with them, go on too. */
async function ofNested(services: Services, run: Run, parents: Child[]): Promise<Batch[]> {
  const batches: Batch[] = [];

  for (const nested of run.nested(parents)) {
    const { ending, pauseRequest } = nested.state;
    const wasStoppedWithParent =
      ending?.state === "stopped" && ending.withParent && !nested.parent?.child.success;
    if (ending && !wasStoppedWithParent) continue;

    const { entries, siblings } = await decideReplay(services, nested, ending && [], "given");
    const rest = ending
      ? await ofChildren(services, nested, siblings)
      : await ofRun(services, nested, "given");
    batches.push(
      [nested, [...entries, ...(pauseRequest ? [{ type: "run.unpaused" } as const] : [])]],
      ...rest,
    );
  }
  return batches;
}

/** It was stopped or has failed, and never gave the script an answer. */
function isUnfinished(child: Child): boolean {
  const outcome = outcomeOf(child);
  return outcome !== undefined && outcome.state !== "complete" && !child.success;
}

/** Throws if the run would be paused again at once by a spending limit. */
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
      `Run ${run.id} is part of run ${above.id}, which is paused. Resume that one.`,
    );

  const pause = state.pauseRequest;
  const requests = [
    pause,
    ...(child ? [child] : [...state.unsettled]).map(({ pauseRequest }) => pauseRequest),
  ];
  const continued = work
    .filter(([each]) => each === run)
    .flatMap(([, all]) =>
      all.flatMap((entry) => (entry.type === "child.prompted" ? run.child(entry.key) : [])),
    );
  const isUsers =
    requests.some((each) => each?.cause === "user" || each?.cause === "branch") ||
    continued.some(({ wasPausedByUser }) => wasPausedByUser);
  if (isModel && isUsers)
    throw new LanesError("not_allowed", "It waits for the user, and only the user can resume it.");

  const entries: Entry[] = pause ? [{ type: "run.unpaused" }] : [];
  if (child && pause?.cause === "user") {
    const others = [...state.unsettled].filter((each) => each !== child);
    entries.push(
      ...others.map(({ plan }): Entry => ({ type: "child.pauseRequested", key: plan.key, pause })),
    );
  }

  const released = (child ? [child] : [...state.unsettled]).filter(({ phase }) => phase.state === "paused");
  const continuesInCheckout = [...continued.filter(isUnfinished), ...released].some(
    (each) => !run.handoffOf(each),
  );
  const change = pause?.cause === "branch" || continuesInCheckout ? await branchChange(run) : undefined;
  // A pause for the branch has asked the question already.
  if (change && pause?.cause !== "branch" && !isConfirmed)
    throw new LanesError("confirmation_needed", `${change.text} Its children would continue there.`);
  if (change) entries.push({ type: "run.branchSeen", branch: change.branch });

  const isRootHeld = root !== run && root.state.pauseRequest !== undefined;
  return [
    [run, entries],
    [root, isRootHeld ? [{ type: "run.unpaused" }] : []],
  ];
}

/** The user may have changed their key or their plan, so one child tries the provider now, whatever it has said. */
function probeNow({ root }: Run, isModel: boolean | undefined): Batch {
  const outages = isModel ? [] : [...root.state.outages.values()];
  const now = root.now();
  if (!isModel) root.resumedAt = now;
  return [
    root,
    outages.map((outage) => ({
      type: "provider.refused",
      outage: { ...outage, since: now, retryAt: now },
    })),
  ];
}
