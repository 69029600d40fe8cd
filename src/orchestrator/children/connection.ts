import { readFile } from "node:fs/promises";
import type { Refusal } from "../../api/attempt-params.ts";
import type { BridgeSetup, LaunchOrder, Permit, Report } from "../../api/bridge.ts";
import { delegationTools } from "../../api/child-tools.ts";
import type { ClientApi, HostApi } from "../../api/methods.ts";
import { ifMissing } from "../../base/errors.ts";
import { digestOf, newToken } from "../../base/ids.ts";
import { ownerVariable } from "../../platform/environment.ts";
import type { Peer } from "../../platform/peer.ts";
import { unwritableStore } from "../../platform/runtime.ts";
import { modelOf, toolsOf } from "../domain/child-abilities.ts";
import { openAttempt, ownerOf } from "../domain/state.ts";
import { currentBase } from "../domain/worktree-state.ts";
import { gitEnvironment } from "../git/environment.ts";
import type { Clock } from "../ports/clock.ts";
import { noteBudget } from "../state/budget.ts";
import { requestedPause } from "../state/holds.ts";
import type { Handoff } from "../state/run.ts";
import { earlierSelvesOf } from "../state/run.ts";
import { allowanceOf } from "../state/spending.ts";
import { usageOf } from "../state/usage.ts";
import type { Entry } from "../storage/schemas/entries.ts";
import { assignmentOf, lettersFor } from "./assignment.ts";
import type { Charge } from "./context.ts";
import { privateCopyOf } from "./private-copy.ts";
import { ProviderAccess } from "./provider-access.ts";

export async function readReport({ run, child }: Charge): Promise<Report | undefined> {
  const text = await readFile(run.layout.report(child.plan, child.attempts.length), "utf8").catch(ifMissing);
  try {
    return text ? (JSON.parse(text) as Report) : undefined;
  } catch {
    // It is written atomically, so only a failing disk garbles it. The transcript still tells the story.
    return undefined;
  }
}

/** What this host has heard from a child's latest attempt. None of it outlasts the host. */
interface Heard {
  attempt: number;
  bridge?: Peer<ClientApi>;
  /** Names the brief and the letters that the bridge has been sent. */
  assigned?: string;
  /** Of the environment that this host gave it. */
  generation?: number;
  /** Since when there has been no bridge. */
  silentSince: number;
  /** When the bridge last joined or rang. */
  lastSignAt: number;
  /** When pi began an orderly exit that we had not asked for. */
  leavingAt?: number;
  /** It is set while the bridge waits for permission to send a request. */
  grant?: (permit: Permit) => void;
}

/** The host's end of the talk with a child's launcher and bridge. */
export class Contact {
  readonly provider: ProviderAccess;
  private readonly charge: Charge;
  private readonly clock: Clock;
  private readonly onNews: () => void;
  private latest: Heard | undefined;

  constructor(charge: Charge, onNews: () => void) {
    this.charge = charge;
    this.clock = charge.services.clock;
    this.onNews = onNews;
    this.provider = new ProviderAccess(charge, charge.throttles, onNews);
  }

  get heard(): Heard {
    const attempt = this.charge.child.attempts.length;
    const now = this.clock.elapsed();
    if (this.latest?.attempt !== attempt) this.latest = { attempt, silentSince: now, lastSignAt: now };
    return this.latest;
  }

  async redeem(params: HostApi["launcher.redeem"]["params"]): Promise<LaunchOrder | null> {
    const { services, run, child, environment } = this.charge;
    const { plan } = child;
    const [env, seen] = await Promise.all([environment.get(), this.locate(params)]);
    const forGit = await gitEnvironment(env, plan.cwd);

    // The process that redeemed a ticket may do so again, in case its first host died before answering.
    const attempt = openAttempt(child);
    const holder = attempt?.redeemed?.process;
    const isTaken = holder && JSON.stringify(holder) !== JSON.stringify(params.process);
    if (attempt?.ticket !== digestOf(params.ticket) || isTaken) return null;

    const secret = newToken();
    const { key, process, parentPid } = params;
    run.record({ type: "attempt.redeemed", key, process, parentPid, secret: secret.digest }, ...seen);
    this.heard.generation = environment.generation;
    this.provider.isRefused = false;

    const setup: BridgeSetup = {
      project: services.project,
      runtime: services.runtime,
      address: { run: run.id, key, attempt: attempt.number },
      secret: secret.token,
      reportFile: run.layout.report(plan, attempt.number),
      shellsFile: run.layout.shells(plan, attempt.number),
      model: modelOf(child).exact,
      isEnvironmentBorrowed: environment.isBorrowed,
      diffBase: plan.agent.tools?.includes("show_diff") ? diffBaseOf(run.handoffOf(child)) : undefined,
      earlierSelves: earlierSelvesOf(this.charge).map(({ run, child }) => `${run.id}/${child.plan.key}`),
      mayDelegate: toolsOf(plan)?.includes(delegationTools.subagent) ?? false,
      privateCopy: privateCopyOf(this.charge),
    };

    const start = { program: run.state.spec.pi, sessionFile: run.layout.session(plan), setup };
    const command = services.agent.childCommand(child, start);
    return {
      ...command,
      cwd: plan.cwd,
      env: { ...env, ...forGit, ...command.env, [ownerVariable]: ownerOf(child, attempt) },
      stderrFile: run.layout.stderr(plan, attempt.number),
    };
  }

  /** An agent starts in a pane of the caller's terminal only after that pane has been recorded. */
  private async locate({ key, attempt, pane: id }: HostApi["launcher.redeem"]["params"]): Promise<Entry[]> {
    const { services, run, child } = this.charge;
    const { herdr } = run.state.spec;
    if (openAttempt(child)?.backend !== services.callerTerminal.backend || !herdr || !id) return [];
    return [{ type: "pane.seen", key, attempt, pane: await services.callerTerminal.locate(herdr, id) }];
  }

  /** Returns whether the bridge belongs to the attempt that is open. */
  join(bridge: Peer<ClientApi>, { key, secret, model, thinking }: HostApi["bridge.join"]["params"]): boolean {
    const { run, child } = this.charge;
    if (openAttempt(child)?.redeemed?.secret !== digestOf(secret)) return false;

    if (model && (model !== child.reported.model || thinking !== child.reported.thinking)) {
      run.record({ type: "attempt.joined", key, model, thinking });
    }

    const { heard } = this;
    Object.assign(heard, { bridge, assigned: undefined, lastSignAt: this.clock.elapsed() });
    void bridge.closed.then(() => {
      if (heard.bridge === bridge)
        Object.assign(heard, { bridge: undefined, grant: undefined, silentSince: this.clock.elapsed() });
      this.charge.run.setTrouble(this, undefined);
      this.onNews();
    });

    this.onNews();
    return true;
  }

  ring(bridge: Peer<ClientApi>, { tool, writeError }: HostApi["bridge.ring"]["params"]): void {
    if (bridge !== this.heard.bridge) return;
    const { services, run } = this.charge;
    const trouble = writeError && unwritableStore(services.project.store, writeError).message;
    run.setTrouble(this, trouble && `${trouble} The run goes on by itself once this is fixed.`);
    this.heard.lastSignAt = this.clock.elapsed();
    this.charge.run.show(this.charge.child, { tool, needsAttention: false });
    this.onNews();
  }

  /** Resolves once the supervisor has decided that the child may send its next request. */
  askToProceed(
    bridge: Peer<ClientApi>,
    { usage, refusal, loop }: HostApi["bridge.proceed"]["params"],
  ): Promise<Permit> {
    const { run, child } = this.charge;
    const { promise, resolve } = Promise.withResolvers<Permit>();
    if (bridge !== this.heard.bridge) return promise;

    run.show(child, { usage });
    noteBudget(run);
    this.noteResponse(bridge, refusal);
    if (loop && !child.messages.has(loop.id)) {
      const { key } = child.plan;
      run.record(
        { type: "child.said", key, message: { ...loop, reason: "needs_attention" } },
        { type: "child.pauseRequested", key, pause: { cause: "loop", message: loop.message } },
      );
    }

    this.heard.grant = resolve;
    return promise;
  }

  noteResponse(bridge: Peer<ClientApi>, refusal: Refusal | undefined): void {
    if (bridge !== this.heard.bridge) return;
    if (refusal) this.provider.noteRefusal(refusal);
    else this.provider.noteAcceptance();
    this.onNews();
  }

  /** Answers the bridge's `askToProceed`. */
  permit(): void {
    const { run, child } = this.charge;
    const { grant } = this.heard;
    Object.assign(this.heard, { grant: undefined, lastSignAt: this.clock.elapsed() });
    grant?.({ isProbe: this.provider.noteRequest(), allowance: allowanceOf(run, usageOf(run, child)) });
  }

  noteLeaving(bridge: Peer<ClientApi>): void {
    if (bridge === this.heard.bridge) this.heard.leavingAt = this.clock.elapsed();
  }

  /** Gives a bridge that has joined the brief or the letters that it does not have yet. Returns whether there were any. */
  assign(): boolean {
    const { child } = this.charge;
    const { heard } = this;
    const isHeld = requestedPause(this.charge) !== undefined;
    const due = [child.brief.number, child.backend, isHeld, ...lettersFor(child).map(({ id }) => id)].join();
    if (!heard.bridge || heard.assigned === due) return false;

    heard.assigned = due;
    // If this is lost, the bridge joins again and is told again, or its pi is found dead.
    heard.bridge.call("bridge.assign", assignmentOf(this.charge)).catch(() => {});
    return true;
  }
}

function diffBaseOf(handoff: Handoff | undefined): string {
  return handoff ? currentBase(handoff.worktree) : "HEAD";
}
