import { readFile } from "node:fs/promises";
import type { Refusal } from "../../api/attempt-params.ts";
import type { BridgeSetup, Permit, ProcessSpec, Report } from "../../api/bridge.ts";
import { delegationTools } from "../../api/child-tools.ts";
import type { ClientApi, HostApi } from "../../api/methods.ts";
import { ifMissing } from "../../base/errors.ts";
import { digestOf, newToken } from "../../base/ids.ts";
import { ownerVariable } from "../../platform/environment.ts";
import type { Peer } from "../../platform/peer.ts";
import { unwritableStore } from "../../platform/runtime.ts";
import { modelOf, toolsOf } from "../domain/child-abilities.ts";
import { currentAttempt, ownerOf } from "../domain/state.ts";
import { currentBase } from "../domain/worktree-state.ts";
import { gitEnvironment } from "../git/environment.ts";
import type { Clock } from "../ports/clock.ts";
import { noteBudget } from "../state/budget.ts";
import { requestedPause } from "../state/holds.ts";
import { predecessorsOf } from "../state/run.ts";
import { allowanceOf, usageOf } from "../state/spending.ts";
import type { Entry } from "../storage/schemas/entries.ts";
import { assignmentOf, findPrivateCopy, pendingMessages } from "./assignment.ts";
import type { ChildContext } from "./context.ts";
import { ProviderAccess } from "./provider-access.ts";

export async function readReport({ run, child }: ChildContext): Promise<Report | undefined> {
  const text = await readFile(run.layout.report(child.plan, child.attempts.length), "utf8").catch(ifMissing);
  try {
    if (!text) return undefined;
    // Version 0.1.0 wrote the prompt's number as `brief`.
    const { brief, ...report } = JSON.parse(text);
    return { prompt: brief, ...report };
  } catch {
    // The report is written atomically, so only a failing disk corrupts it. The session file still shows what happened.
    return undefined;
  }
}

/** What this host has received from a child's latest attempt. It is kept in memory only. */
interface ConnectionState {
  attempt: number;
  bridge?: Peer<ClientApi>;
  /** Identifies the prompt and the messages that were last sent to the bridge. */
  assigned?: string;
  /** The generation of the environment that this host gave to the attempt. */
  generation?: number;
  /** When the bridge disconnected, or when this host began to wait for it. */
  silentSince: number;
  /** When the bridge last joined or sent a notification. */
  lastActiveAt: number;
  /** When pi began an orderly exit that we had not asked for. */
  leavingAt?: number;
  /** Set while the bridge waits for permission to send a request. */
  grant?: (permit: Permit) => void;
}

/** The host's side of the connection to a child's launcher and bridge. */
export class AgentConnection {
  readonly provider: ProviderAccess;
  private readonly context: ChildContext;
  private readonly clock: Clock;
  private readonly onChange: () => void;
  private latest: ConnectionState | undefined;

  constructor(context: ChildContext, onChange: () => void) {
    this.context = context;
    this.clock = context.services.clock;
    this.onChange = onChange;
    this.provider = new ProviderAccess(context, context.throttles, onChange);
  }

  get state(): ConnectionState {
    const attempt = this.context.child.attempts.length;
    const now = this.clock.elapsed();
    if (this.latest?.attempt !== attempt) this.latest = { attempt, silentSince: now, lastActiveAt: now };
    return this.latest;
  }

  async redeem(params: HostApi["launcher.redeem"]["params"]): Promise<ProcessSpec | null> {
    const { services, run, child, environment } = this.context;
    const { plan } = child;
    const [env, seen] = await Promise.all([environment.get(), this.locate(params)]);
    const forGit = await gitEnvironment(env, plan.cwd);

    // The process that redeemed a ticket may do so again, in case its first host died before answering.
    const attempt = currentAttempt(child);
    const holder = attempt?.redeemed?.process;
    const isTaken = holder && JSON.stringify(holder) !== JSON.stringify(params.process);
    if (attempt?.ticket !== digestOf(params.ticket) || isTaken) return null;

    const secret = newToken();
    const { key, process, parentPid } = params;
    run.record({ type: "attempt.redeemed", key, process, parentPid, secret: secret.digest }, ...seen);
    this.state.generation = environment.generation;
    this.provider.isRefused = false;

    const handoff = run.handoffOf(child);
    const diffBase = (): string => (handoff ? currentBase(handoff.worktree) : "HEAD");
    const setup: BridgeSetup = {
      project: services.project,
      runtime: services.runtime,
      address: { run: run.id, key, attempt: attempt.number },
      secret: secret.token,
      reportFile: run.layout.report(plan, attempt.number),
      shellsFile: run.layout.shells(plan, attempt.number),
      model: modelOf(child).exact,
      isEnvironmentBorrowed: environment.isBorrowed,
      diffBase: plan.agent.tools?.includes("show_diff") ? diffBase() : undefined,
      predecessors: predecessorsOf(this.context).map(({ run, child }) => `${run.id}/${child.plan.key}`),
      mayDelegate: toolsOf(plan)?.includes(delegationTools.subagent) ?? false,
      privateCopy: findPrivateCopy(this.context),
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
    const { services, run, child } = this.context;
    const { callerPane } = run.state.spec;
    if (currentAttempt(child)?.backend !== services.callerTerminal.backend || !callerPane || !id) return [];
    return [{ type: "pane.seen", key, attempt, pane: await services.callerTerminal.locate(callerPane, id) }];
  }

  /** Returns whether the bridge belongs to the attempt that is open. */
  join(bridge: Peer<ClientApi>, { key, secret, model, thinking }: HostApi["bridge.join"]["params"]): boolean {
    const { run, child } = this.context;
    if (currentAttempt(child)?.redeemed?.secret !== digestOf(secret)) return false;

    if (model && (model !== child.reported.model || thinking !== child.reported.thinking)) {
      run.record({ type: "attempt.joined", key, model, thinking });
    }

    const { state } = this;
    Object.assign(state, { bridge, assigned: undefined, lastActiveAt: this.clock.elapsed() });
    void bridge.closed.then(() => {
      if (state.bridge === bridge)
        Object.assign(state, { bridge: undefined, grant: undefined, silentSince: this.clock.elapsed() });
      this.context.run.setBlockingError(this, undefined);
      this.onChange();
    });

    this.onChange();
    return true;
  }

  notify(bridge: Peer<ClientApi>, { tool, writeError }: HostApi["bridge.notify"]["params"]): void {
    if (bridge !== this.state.bridge) return;
    const { services, run } = this.context;
    const problem = writeError && unwritableStore(services.project.store, writeError).message;
    run.setBlockingError(this, problem && `${problem} The run continues by itself once this is fixed.`);
    this.state.lastActiveAt = this.clock.elapsed();
    this.context.run.show(this.context.child, { tool, needsAttention: false });
    this.onChange();
  }

  /** Resolves once the supervisor has decided that the child may send its next request. */
  askToProceed(
    bridge: Peer<ClientApi>,
    { usage, refusal, loop }: HostApi["bridge.proceed"]["params"],
  ): Promise<Permit> {
    const { run, child } = this.context;
    const { promise, resolve } = Promise.withResolvers<Permit>();
    if (bridge !== this.state.bridge) return promise;

    run.show(child, { usage });
    noteBudget(run);
    this.noteResponse(bridge, refusal);
    if (loop && !child.messages.has(loop.id)) {
      const { key } = child.plan;
      run.record(
        { type: "child.messaged", key, message: { ...loop, reason: "needs_attention" } },
        { type: "child.pauseRequested", key, pause: { cause: "loop", message: loop.message } },
      );
    }

    this.state.grant = resolve;
    return promise;
  }

  noteResponse(bridge: Peer<ClientApi>, refusal: Refusal | undefined): void {
    if (bridge !== this.state.bridge) return;
    if (refusal) this.provider.noteRefusal(refusal);
    else this.provider.noteAcceptance();
    this.onChange();
  }

  /** Answers the bridge's pending `askToProceed`. */
  permit(): void {
    const { run, child } = this.context;
    const { grant } = this.state;
    Object.assign(this.state, { grant: undefined, lastActiveAt: this.clock.elapsed() });
    grant?.({ isProbe: this.provider.noteRequest(), allowance: allowanceOf(run, usageOf(run, child)) });
  }

  noteLeaving(bridge: Peer<ClientApi>): void {
    if (bridge === this.state.bridge) this.state.leavingAt = this.clock.elapsed();
  }

  /** Sends the bridge any prompt or message that it does not have yet. Returns whether anything was sent. */
  assign(): boolean {
    const { child } = this.context;
    const { state } = this;
    const isHeld = requestedPause(this.context) !== undefined;
    const messageIds = pendingMessages(child).map(({ id }) => id);
    const due = [child.prompt.number, child.backend, isHeld, ...messageIds].join();
    if (!state.bridge || state.assigned === due) return false;

    state.assigned = due;
    // If this call fails, the bridge either joins again and gets the assignment then, or its pi is found dead.
    state.bridge.call("bridge.assign", assignmentOf(this.context)).catch(() => {});
    return true;
  }
}
