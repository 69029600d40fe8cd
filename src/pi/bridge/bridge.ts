import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import type { Assignment, BridgeSetup, Progress } from "../../api/bridge.ts";
import { maskFor } from "../../base/secrets.ts";
import { handedIn, type PiEntry } from "../../pi-support/session-entries.ts";
import { Inbox } from "../inbox.ts";
import { ContactTool } from "./contact-tool.ts";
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
import { branchOf, isOccupied, ownEntries, type PiLibrary, wrongModel } from "./session.ts";
import { missedSettings } from "./settings-check.ts";
import { recordShells } from "./shells.ts";
import { Turns } from "./turns.ts";
import { Waiting } from "./waiting.ts";
import { guardWrites } from "./write-guard.ts";

/** Joins the parts that run inside a child's pi, and owns the session and the exit. It keeps working without a host. */
export class Bridge {
  readonly setup: BridgeSetup;
  readonly library: PiLibrary;
  readonly link: Link;
  readonly inbox: Inbox = new Inbox((context, isIdle) => this.turns.acceptsMessages(context, isIdle));
  readonly reporter = new Reporter(this);
  readonly waiting: Waiting;
  readonly contact = new ContactTool(this);
  readonly nesting: Nesting;
  readonly mask = maskFor(process.env);
  /** This is absent before the session starts, during a reload, and once pi is exiting. */
  session: { pi: ExtensionAPI; context: ExtensionContext; setBlocked: (is: boolean) => void } | undefined;
  assignment: Assignment | undefined;
  /** Resolves to what is wrong with the way that this pi started, if anything is. */
  startFault: Promise<Progress | undefined> | undefined;

  private readonly turns: Turns = new Turns(this);
  private readonly loops = new LoopWatch(() => this.assignment?.noProgressLimit ?? 0);
  private readonly gate = new RequestGate(this, this.loops);
  private readonly stopRecordingShells: () => void;
  private modelError: string | undefined;
  private isExiting = false;

  constructor(setup: BridgeSetup, library: PiLibrary) {
    this.setup = setup;
    this.library = library;
    this.stopRecordingShells = recordShells(setup.shellsFile);
    this.link = new Link(setup, {
      handlers: { "bridge.assign": (assignment) => this.accept(assignment) },
      context: () => this.session?.context,
      hasItsModel: () => this.modelError === undefined,
      // If the child finished its turn, it would spend money on work that nobody can collect or stop.
      onDisowned: () => this.quit(),
    });

    this.waiting = new Waiting(() => {
      this.gate.needsHost = true;
      this.reporter.report();
    });
    this.nesting = new Nesting(setup, this.inbox, this.link, this.waiting);
  }

  get entries(): PiEntry[] {
    return this.session ? ownEntries(this.session.context, this.assignment) : [];
  }

  attach(pi: ExtensionAPI): void {
    pi.on("turn_end", ({ toolResults }, context) => this.endStep(toolResults.length > 0, context));
    this.loops.attach(pi);
    this.gate.attach(pi);
    this.inbox.attach(pi);
    this.contact.register(pi);
    if (this.setup.diffBase) registerDiffTool(pi, this.setup.diffBase);
    this.nesting.attach(pi, this.mask);
    guardWrites(pi, this.setup);
    this.followSession(pi);
    this.turns.attach(pi);
    this.reporter.attach(pi);
    enforceLimits(pi, this);
  }

  fail(error: string, context: ExtensionContext): void {
    if (!this.reporter.hasAnswered) this.reporter.report({ state: "failed", error });
    context.abort();
    void this.turns.advance();
  }

  /** Releases this session's resources in a pool, where the process does not exit. */
  close(): void {
    this.isExiting = true;
    this.nesting.close();
    this.reporter.sessionWriter.close();
    this.stopRecordingShells();
    void this.detach(true);
  }

  exitIfDone(): void {
    const { hasAnswered, writeError } = this.reporter;
    if (!this.session || !hasAnswered || writeError || this.assignment?.interactive) return;
    if (!isOccupied(this.session.context)) this.exit();
  }

  private followSession(pi: ExtensionAPI): void {
    pi.on("session_start", (_event, context) => {
      this.session = { pi, context, setBlocked: blockedSignal(pi) };
      this.reporter.sessionWriter.guard(context);
      this.startFault ??= this.checkStart(pi, context);
      this.offerHandInTool();
      this.link.connect();
      void this.turns.advance();
    });
    pi.on("session_shutdown", ({ reason }) => this.detach(reason === "quit"));
    pi.on("model_select", () => this.link.announceModel());
    pi.on("before_agent_start", ({ systemPromptOptions: options }) => {
      if (!this.assignment) return;
      shapePrompt(options, this.assignment);
      this.reporter.missing = missingFrom(pi, options, this.assignment);
    });

    // Recovery and the child's result both depend on this one session file, so pi must not leave it.
    const stay = (_event: unknown, context: ExtensionContext): { cancel: true } => {
      context.ui.notify("This pi is a Pi Lanes child, so it cannot switch or fork its session.", "warning");
      return { cancel: true };
    };
    pi.on("session_before_switch", stay);
    pi.on("session_before_fork", stay);
  }

  /** Checks pi's model and settings. The model is checked first, before another extension can change it on purpose. */
  private async checkStart(pi: ExtensionAPI, context: ExtensionContext): Promise<Progress | undefined> {
    this.modelError = wrongModel(context, this.setup.model);
    const file = await missedSettings(pi, context);
    if (file)
      return { state: "restart", reason: `pi could not read ${file}, which another program had locked` };
    return this.modelError === undefined ? undefined : { state: "failed", error: this.modelError };
  }

  private endStep(hadCalls: boolean, context: ExtensionContext): void {
    // The last step needs no report, because the report of the answer follows at once.
    if (hadCalls || this.inbox.hasWakingMessage() || this.nesting.isAwaiting) this.reporter.report();
    if (this.assignment?.isMoving && hadCalls && !handedIn(branchOf(context))) this.quit();
  }

  /** Accepts the assignment, which is sent again by each new host and with each message. Only a new prompt starts work. */
  private accept(assignment: Assignment): void {
    if (this.isExiting) return;
    const before = this.assignment;
    this.assignment = assignment;

    if (assignment.prompt !== before?.prompt) this.turns.startNewPrompt();
    if (!before) this.offerHandInTool();
    this.inbox.offer("host", assignment.messages);
    void this.turns.advance();
  }

  private offerHandInTool(): void {
    const schema = this.assignment?.outputSchema;
    if (this.session && schema) registerHandInTool(this.session.pi, schema);
  }

  private quit(): void {
    this.session?.context.abort();
    this.exit();
  }

  private exit(): void {
    this.isExiting = true;
    this.session?.context.shutdown();
  }

  private async detach(isQuitting: boolean): Promise<void> {
    this.session = undefined;
    this.turns.stopTimers();
    if (isQuitting) await this.link.close(!this.isExiting);
  }
}
