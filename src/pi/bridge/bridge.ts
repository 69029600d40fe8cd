import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import type { Assignment, BridgeSetup, Progress, Report } from "../../protocol/bridge.ts";
import { contactTool, handedIn, lettersIn, type TranscriptEntry } from "../../protocol/transcript.ts";
import { oneLine } from "../../protocol/wording.ts";
import { Inbox, outlivesAbortMs } from "../inbox.ts";
import { Voice } from "./contact-tool.ts";
import { Delivery, holdsForDraft, untaken } from "./delivery.ts";
import { registerDiffTool } from "./diff-tool.ts";
import { registerHandInTool } from "./hand-in.ts";
import { blockedSignal } from "./herdr.ts";
import { Link } from "./link.ts";
import { Nesting } from "./nesting.ts";
import { missingFrom, shapePrompt } from "./prompt.ts";
import { Reporter } from "./reporter.ts";
import {
  branchOf,
  hasDraft,
  hasModelFailed,
  ownEntries,
  type PiLibrary,
  settledAnswer,
  usageIn,
  wasRetryCancelled,
} from "./session.ts";
import { enforceTerms } from "./terms.ts";
import { Waiting } from "./waiting.ts";

/** pi has no event for a change in its editor. */
const draftCheckMs = 200;

/** Gives a child's pi its assignment, and reports what becomes of it. It works on with no host. */
export class Bridge {
  private readonly setup: BridgeSetup;
  private readonly library: PiLibrary;
  private readonly link: Link;
  private readonly reporter: Reporter;
  private readonly inbox = new Inbox({ mayDeliver: (context, isIdle) => this.takesLetters(context, isIdle) });
  private readonly waiting: Waiting;
  private readonly voice: Voice;
  private readonly nesting: Nesting;

  /** Absent before the session starts, during a reload, and once pi is exiting. */
  private session:
    | { pi: ExtensionAPI; context: ExtensionContext; setBlocked: (is: boolean) => void }
    | undefined;
  private assignment: Assignment | undefined;
  private delivery = new Delivery();
  private progress: Progress = { state: "working" };
  private missing: Report["missing"] = [];
  private reportedLetters = 0;
  private isInTurn = false;
  /** Its turn has ended, and its answer stands unless there is more for it to hear. */
  private isConcluding = false;
  private wasEscaped = false;
  private wasRecoveryCancelled = false;
  private occupied = false;
  private exiting = false;
  private readonly tools = new Map<string, string>();
  private escapeTimer: NodeJS.Timeout | undefined;
  private draftTimer: NodeJS.Timeout | undefined;

  constructor(setup: BridgeSetup, library: PiLibrary) {
    this.setup = setup;
    this.library = library;
    this.reporter = new Reporter(setup.reportFile, () => void this.ring().then(() => this.exitIfDone()));
    this.link = new Link(setup, {
      handlers: { "bridge.assign": (assignment) => this.accept(assignment) },
      context: () => this.session?.context,
      // Left to finish its turn, it would spend money on work that nobody can collect or stop.
      onDisowned: () => this.quit(),
    });

    const report = (): void => this.report(this.progress);
    const awaiting = (wait: () => Promise<boolean>): Promise<boolean> => this.waiting.inCall(wait);
    this.waiting = new Waiting(this.link, report);
    this.voice = new Voice({ inbox: this.inbox, report, awaiting });
    this.nesting = new Nesting(setup, this.inbox, { reach: this.link.reach, awaiting });
    this.inbox.onChange(() => this.conclude());
  }

  attach(pi: ExtensionAPI): void {
    this.inbox.attach(pi);
    this.voice.register(pi);
    if (this.setup.diffBase) registerDiffTool(pi, this.setup.diffBase);
    this.nesting.attach(pi);
    this.followSession(pi);
    this.followTurns(pi);
    this.waiting.attach(pi);
    enforceTerms(pi, {
      assignment: () => this.assignment,
      owesNothingYet: () => this.hasAnswered || this.nesting.isAwaiting,
      fail: (error, context) => {
        if (!this.hasAnswered) this.report({ state: "failed", error });
        context.abort();
        void this.advance();
      },
    });
  }

  /** Does what the end of its process would, where that goes on. */
  close(): void {
    this.exiting = true;
    this.nesting.close();
    void this.detach(true);
  }

  private followSession(pi: ExtensionAPI): void {
    pi.on("session_start", (_event, context) => {
      this.session = { pi, context, setBlocked: blockedSignal(pi) };
      this.equip();
      this.link.dial();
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
      if (lettersIn(this.entries).length > this.reportedLetters) this.report(this.progress);
    });
    pi.on("session_compact_failed", ({ aborted, reason }) => {
      this.wasRecoveryCancelled = aborted && reason === "overflow";
    });
    pi.on("turn_end", ({ toolResults }, context) => {
      // After its last step comes its answer, which says all that this would.
      if (toolResults.length > 0 || this.inbox.hasWaking() || this.nesting.isAwaiting)
        this.report(this.progress);
      if (this.assignment?.isMoving && toolResults.length > 0 && !handedIn(branchOf(context))) this.quit();
    });
    pi.on("agent_settled", ({ aborted }, context) => this.settle(aborted, context));

    pi.on("tool_execution_start", ({ toolCallId, toolName }) => {
      this.tools.set(toolCallId, toolName);
      void this.ring();
    });
    pi.on("tool_execution_end", ({ toolCallId }) => {
      this.tools.delete(toolCallId);
      void this.ring();
    });
  }

  private get hasAnswered(): boolean {
    return ["complete", "failed", "unable"].includes(this.progress.state);
  }

  private ring(): Promise<void> {
    return this.link.ring([...this.tools.values()].at(-1));
  }

  /** Each host sends the assignment again, and so does each letter. Only a new brief starts anything anew. */
  private accept(assignment: Assignment): void {
    if (this.exiting) return;
    const before = this.assignment;
    this.assignment = assignment;

    if (assignment.brief !== before?.brief) {
      clearTimeout(this.escapeTimer);
      this.isConcluding = false;
      this.delivery = new Delivery();
      this.progress = { state: "working" };
    }
    if (!before) this.equip();
    this.inbox.offer("host", assignment.letters);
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
      const ways = { ready: this.nesting.caughtUp, isBorrowed: this.setup.isEnvironmentBorrowed };
      const obstacle = await delivery.send(session, assignment, ways);
      if (obstacle) this.report(obstacle);
    }
  }

  private takesLetters(context: ExtensionContext, isIdle: boolean): boolean {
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
    if (!context || !this.isConcluding || !context.isIdle()) return;

    const hasLetter = this.inbox.hasWaking();
    if ((hasLetter || this.nesting.isAwaiting) && !hasModelFailed(context)) {
      if (!hasLetter) this.waiting.betweenTurns();
      return;
    }
    this.isConcluding = false;
    this.goOn();
    this.report(settledAnswer(context, this.assignment?.outputSchema !== undefined));
    void this.advance();
  }

  /** Whatever it waited for, it no longer does. Returns whether there was anything. */
  private goOn(): boolean {
    this.voice.withdraw();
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
    const consumed = lettersIn(entries);
    this.reportedLetters = consumed.length;
    this.progress = progress;
    this.occupied = this.isOccupied(context);
    const isAsking = this.waiting.isAwaiting && [...this.tools.values()].includes(contactTool);
    this.session.setBlocked(isAsking || progress.state === "waiting" || progress.state === "escaped");
    this.reporter.write({
      brief: this.assignment.brief,
      progress,
      usage: usageIn(entries),
      consumed,
      said: this.voice.said,
      isAwaiting: this.waiting.isAwaiting,
      missing: this.missing,
      occupied: this.occupied,
    });
  }

  private exitIfDone(): void {
    if (!this.session || !this.hasAnswered || !this.reporter.isSaved || this.assignment?.interactive) return;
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
