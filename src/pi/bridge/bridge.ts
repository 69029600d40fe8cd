import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import type { Assignment, BridgeSetup, Progress, Report } from "../../api/bridge.ts";
import { contactTool } from "../../api/child-tools.ts";
import { maskFor } from "../../base/secrets.ts";
import { oneLine } from "../../base/text.ts";
import { handedIn, messageIdsIn, type TranscriptEntry } from "../../pi-support/session-entries.ts";
import { Inbox, outlivesAbortMs } from "../inbox.ts";
import { ContactTool } from "./contact-tool.ts";
import { Delivery, holdsForDraft, untaken } from "./delivery.ts";
import { registerDiffTool } from "./diff-tool.ts";
import { registerHandInTool } from "./hand-in.ts";
import { blockedSignal } from "./herdr.ts";
import { enforceLimits } from "./limits.ts";
import { Link } from "./link.ts";
import { LoopWatch } from "./loop-watch.ts";
import { Nesting } from "./nesting.ts";
import { missingFrom, shapePrompt } from "./prompt.ts";
import { Reporter } from "./reporter.ts";
import { RequestGate } from "./request-gate.ts";
import {
  branchOf,
  hasDraft,
  hasModelFailed,
  ownEntries,
  type PiLibrary,
  settledAnswer,
  usageIn,
  wasRetryCancelled,
  wrongModel,
} from "./session.ts";
import { SessionWriter } from "./session-writer.ts";
import { missedSettings } from "./settings-check.ts";
import { recordShells } from "./shells.ts";
import { Waiting } from "./waiting.ts";
import { guardWrites } from "./write-guard.ts";

/** pi has no event for a change in its editor. */
const draftCheckMs = 200;

/** Gives a child's pi its assignment, and reports what becomes of it. It works on with no host. */
export class Bridge {
  private readonly setup: BridgeSetup;
  private readonly library: PiLibrary;
  private readonly link: Link;
  private readonly reporter: Reporter;
  private readonly inbox = new Inbox({
    mayDeliver: (context, isIdle) => this.acceptsMessages(context, isIdle),
  });
  private readonly waiting: Waiting;
  private readonly contactToolState: ContactTool;
  private readonly nesting: Nesting;
  private readonly gate: RequestGate;
  private readonly loops = new LoopWatch(() => this.assignment?.noProgressLimit ?? 0);
  private readonly writer = new SessionWriter(() => this.noteWrite());
  private readonly mask = maskFor(process.env);
  private readonly stopRecordingShells: () => void;

  /** Absent before the session starts, during a reload, and once pi is exiting. */
  private session:
    | { pi: ExtensionAPI; context: ExtensionContext; setBlocked: (is: boolean) => void }
    | undefined;
  private assignment: Assignment | undefined;
  /** What is wrong with the way that this pi started, if anything is. */
  private startFault: Promise<Progress | undefined> | undefined;
  private modelError: string | undefined;
  private delivery = new Delivery();
  private progress: Progress = { state: "working" };
  private missing: Report["missing"] = [];
  private reportedMessages = 0;
  private isInTurn = false;
  /** Its turn has ended, and its answer stands unless there is more for it to hear. */
  private isConcluding = false;
  private wasEscaped = false;
  private wasRecoveryCancelled = false;
  private occupied = false;
  private exiting = false;
  private isAnswerUnreported = false;
  private readonly tools = new Map<string, string>();
  private escapeTimer: NodeJS.Timeout | undefined;
  private draftTimer: NodeJS.Timeout | undefined;

  constructor(setup: BridgeSetup, library: PiLibrary) {
    this.setup = setup;
    this.library = library;
    this.reporter = new Reporter(setup.reportFile, () => this.noteWrite());
    this.stopRecordingShells = recordShells(setup.shellsFile);
    this.link = new Link(setup, {
      handlers: { "bridge.assign": (assignment) => this.accept(assignment) },
      context: () => this.session?.context,
      hasItsModel: () => this.modelError === undefined,
      // Left to finish its turn, it would spend money on work that nobody can collect or stop.
      onDisowned: () => this.quit(),
    });

    const report = (): void => this.report(this.progress);
    const awaiting = (wait: () => Promise<boolean>): Promise<boolean> => this.waiting.inCall(wait);
    this.gate = new RequestGate({
      link: this.link,
      library,
      mask: this.mask,
      hasAnswered: () => this.hasAnswered,
      isHeld: () => this.assignment?.isHeld ?? false,
      usage: () => usageIn(this.entries),
      isSaved: () => this.writeError === undefined,
      takeLoop: () => this.loops.take(),
      restart: (reason) => this.report({ state: "restart", reason }),
    });
    this.waiting = new Waiting(() => {
      this.gate.needsHost = true;
      report();
    });
    this.contactToolState = new ContactTool({ inbox: this.inbox, report, awaiting });
    this.nesting = new Nesting(setup, this.inbox, { reach: this.link.reach, awaiting });
    this.inbox.onChange(() => this.conclude());
  }

  attach(pi: ExtensionAPI): void {
    pi.on("turn_end", ({ toolResults }, context) => this.endStep(toolResults.length > 0, context));
    this.loops.attach(pi);
    this.gate.attach(pi);
    this.inbox.attach(pi);
    this.contactToolState.register(pi);
    if (this.setup.diffBase) registerDiffTool(pi, this.setup.diffBase);
    this.nesting.attach(pi, this.mask);
    guardWrites(pi, this.setup);
    this.followSession(pi);
    this.followTurns(pi);
    enforceLimits(pi, {
      assignment: () => this.assignment,
      owesNothingYet: () => this.hasAnswered || this.nesting.isAwaiting,
      fail: (error, context) => {
        if (!this.hasAnswered) this.report({ state: "failed", error });
        context.abort();
        void this.advance();
      },
    });
  }

  /** Releases this session's resources in a pool, where the process does not exit. */
  close(): void {
    this.exiting = true;
    this.nesting.close();
    this.writer.close();
    this.stopRecordingShells();
    void this.detach(true);
  }

  private followSession(pi: ExtensionAPI): void {
    pi.on("session_start", (_event, context) => {
      this.session = { pi, context, setBlocked: blockedSignal(pi) };
      this.writer.guard(context);
      this.startFault ??= this.checkStart(pi, context);
      this.equip();
      this.link.connect();
      void this.advance();
    });
    pi.on("session_shutdown", ({ reason }) => this.detach(reason === "quit"));
    pi.on("model_select", () => this.link.announceModel());

    // The child is this one conversation: recovery and its result both depend on its session file.
    const stay = (_event: unknown, context: ExtensionContext): { cancel: true } => {
      context.ui.notify("This pi is a Pi Lanes child and keeps to its own session.", "warning");
      return { cancel: true };
    };
    pi.on("session_before_switch", stay);
    pi.on("session_before_fork", stay);

    pi.on("ui_prompt_start", ({ title = "a question" }) => {
      if (this.progress.state === "working")
        this.report({ state: "waiting", cause: `An extension in its pi asks you: ${oneLine(title)}` });
    });
    pi.on("ui_prompt_end", () => this.backToWork("waiting"));
  }

  private followTurns(pi: ExtensionAPI): void {
    pi.on("before_agent_start", ({ systemPromptOptions: options }) => {
      if (!this.assignment) return;
      shapePrompt(options, this.assignment);
      this.missing = missingFrom(pi, options, this.assignment);
    });

    pi.on("agent_start", () => {
      clearTimeout(this.escapeTimer);
      this.isInTurn = true;
      this.isConcluding = false;
      this.wasRecoveryCancelled = false;
      if (this.goOn()) this.report(this.progress);
      this.backToWork("escaped", "waiting");
    });
    pi.on("message_end", ({ message }) => {
      if (message.role !== "user" || this.delivery.state !== "sent") return;
      this.delivery.state = "taken";
      void this.advance();
    });
    // By now the session file holds what the model is about to read.
    pi.on("before_provider_request", () => {
      if (messageIdsIn(this.entries).length > this.reportedMessages) this.report(this.progress);
    });
    pi.on("session_compact_failed", ({ aborted, reason }) => {
      this.wasRecoveryCancelled = aborted && reason === "overflow";
    });
    pi.on("agent_settled", ({ aborted }, context) => this.settle(aborted, context));

    pi.on("tool_execution_start", ({ toolCallId, toolName }) => {
      this.tools.set(toolCallId, toolName);
      void this.notify();
    });
    pi.on("tool_execution_end", ({ toolCallId }) => {
      this.tools.delete(toolCallId);
      void this.notify();
    });
  }

  /** The model is looked at before any other extension can have changed it on purpose. */
  private async checkStart(pi: ExtensionAPI, context: ExtensionContext): Promise<Progress | undefined> {
    this.modelError = wrongModel(context, this.setup.model);
    const file = await missedSettings(pi, context);
    if (file)
      return { state: "restart", reason: `pi could not read ${file}, which another program had locked` };
    return this.modelError === undefined ? undefined : { state: "failed", error: this.modelError };
  }

  private endStep(hadCalls: boolean, context: ExtensionContext): void {
    // After its last step comes its answer, which says all that this would.
    if (hadCalls || this.inbox.hasWaking() || this.nesting.isAwaiting) this.report(this.progress);
    if (this.assignment?.isMoving && hadCalls && !handedIn(branchOf(context))) this.quit();
  }

  private get hasAnswered(): boolean {
    return ["complete", "failed", "unable", "restart"].includes(this.progress.state);
  }

  /** While there is one, this pi holds the only copy of some of its work, and must not exit. */
  private get writeError(): string | undefined {
    return this.writer.error ?? this.reporter.error;
  }

  private noteWrite(): void {
    if (this.isAnswerUnreported && !this.writer.error) this.report(this.progress);
    else void this.notify().then(() => this.exitIfDone());
  }

  private notify(): Promise<void> {
    return this.link.notify({ tool: [...this.tools.values()].at(-1), writeError: this.writeError });
  }

  /** Each host sends the assignment again, and so does each letter. Only a new brief starts anything anew. */
  private accept(assignment: Assignment): void {
    if (this.exiting) return;
    const before = this.assignment;
    this.assignment = assignment;

    if (assignment.prompt !== before?.prompt) {
      clearTimeout(this.escapeTimer);
      this.isConcluding = false;
      this.delivery = new Delivery();
      this.progress = { state: "working" };
    }
    if (!before) this.equip();
    this.inbox.offer("host", assignment.messages);
    void this.advance();
  }

  private get entries(): TranscriptEntry[] {
    return this.session ? ownEntries(this.session.context, this.assignment) : [];
  }

  private equip(): void {
    const schema = this.assignment?.outputSchema;
    if (this.session && schema) registerHandInTool(this.session.pi, schema);
  }

  /** Watches what pi has no event for: whether our messages may go, whether one went, and whether we may exit. */
  private async advance(): Promise<void> {
    clearTimeout(this.draftTimer);
    const { session, assignment, delivery } = this;
    if (!session || !assignment || (delivery.state === "taken" && !this.hasAnswered)) return;

    const { context } = session;
    this.draftTimer = setTimeout(() => void this.advance(), draftCheckMs);

    if (this.hasAnswered) {
      if (this.occupied !== this.isOccupied(context)) this.report(this.progress);
    } else if (delivery.state === "sent") {
      if (delivery.isOverdue(context) && this.progress.state === "working")
        this.report({ state: "waiting", cause: untaken });
    } else if (!holdsForDraft(context) && (this.isInTurn || context.isIdle())) {
      // Busy outside a turn is compacting, and pi then drops a message.
      const ways = {
        ready: this.nesting.caughtUp,
        isBorrowed: this.setup.isEnvironmentBorrowed,
        startFault: this.startFault,
      };
      const obstacle = await delivery.send(session, assignment, ways);
      if (obstacle) this.report(obstacle);
    }
  }

  private acceptsMessages(context: ExtensionContext, isIdle: boolean): boolean {
    if (this.hasAnswered || this.delivery.state === "held" || holdsForDraft(context)) return false;
    // After an Esc the next turn is the person's to start.
    return !isIdle || (this.delivery.state === "taken" && !this.wasEscaped);
  }

  private settle(aborted: boolean, context: ExtensionContext): void {
    this.isInTurn = false;
    if (this.delivery.state === "held" || this.hasAnswered) return;

    // pi does not count Esc as an abort while it waits, or compacts, to try a request again.
    this.wasEscaped = aborted || wasRetryCancelled(context, this.library) || this.wasRecoveryCancelled;
    if (this.wasEscaped) {
      this.escapeTimer = setTimeout(() => {
        this.goOn();
        this.report({ state: "escaped" });
      }, outlivesAbortMs);
    } else if (this.delivery.state === "taken") {
      this.isConcluding = true;
      this.conclude();
    }
    void this.advance();
  }

  /** It has not finished while a letter waits for it, or a run of its own is outstanding. */
  private conclude(): void {
    const context = this.session?.context;
    if (!context || !this.assignment || !this.isConcluding || !context.isIdle()) return;

    const hasMessage = this.inbox.hasWaking();
    if ((hasMessage || this.nesting.isAwaiting) && !hasModelFailed(context)) {
      if (!hasMessage) this.waiting.betweenTurns();
      return;
    }
    this.isConcluding = false;
    this.goOn();
    this.report(settledAnswer(context, this.assignment));
    void this.advance();
  }

  /** Whatever it waited for, it no longer does. Returns whether there was anything. */
  private goOn(): boolean {
    this.contactToolState.withdraw();
    return this.waiting.end();
  }

  private backToWork(...from: Progress["state"][]): void {
    if (from.includes(this.progress.state)) this.report({ state: "working" });
  }

  private isOccupied(context: ExtensionContext): boolean {
    return hasDraft(context) || !context.isIdle();
  }

  private report(progress: Progress): void {
    if (!this.session || !this.assignment) return;

    const { context } = this.session;
    const { entries } = this;
    const consumed = messageIdsIn(entries);
    this.reportedMessages = consumed.length;
    this.progress = progress;
    this.occupied = this.isOccupied(context);
    const isAsking = this.waiting.isAwaiting && [...this.tools.values()].includes(contactTool);
    this.session.setBlocked(isAsking || progress.state === "waiting" || progress.state === "escaped");

    // The host would end this pi once it had the answer, and the session file would then lack it.
    this.isAnswerUnreported = this.hasAnswered && this.writer.error !== undefined;
    if (this.isAnswerUnreported) return;
    this.reporter.write({
      prompt: this.assignment.prompt,
      progress: this.mask(progress),
      usage: usageIn(entries),
      consumed,
      said: this.mask(this.contactToolState.said),
      isAwaiting: this.waiting.isAwaiting,
      missing: this.missing,
      occupied: this.occupied,
    });
  }

  private exitIfDone(): void {
    if (!this.session || !this.hasAnswered || this.writeError || this.assignment?.interactive) return;
    if (!this.isOccupied(this.session.context)) this.exit();
  }

  private quit(): void {
    this.session?.context.abort();
    this.exit();
  }

  private exit(): void {
    this.exiting = true;
    this.session?.context.shutdown();
  }

  private async detach(isQuitting: boolean): Promise<void> {
    this.session = undefined;
    clearTimeout(this.escapeTimer);
    clearTimeout(this.draftTimer);
    if (isQuitting) await this.link.close(!this.exiting);
  }
}
