import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import type { Assignment, BridgeSetup, Progress } from "../../protocol/bridge.ts";
import { Client, type Host } from "../../protocol/client.ts";
import { bareEnvironment, portableEnvironment } from "../../protocol/environment.ts";
import { messageOf } from "../../protocol/errors.ts";
import { startServe } from "../../protocol/runtime.ts";
import { Reporter } from "./reporter.ts";
import { currentModel, hasDraft, missingCredentials, sessionUsage, settledAnswer } from "./session.ts";

/** A hang-up aborts the turn just as Esc does, but pi shuts down within a moment of it. */
const outlivesAbortMs = 500;
/** pi has no event for a change in its editor. */
const draftCheckMs = 200;
/** Long enough for a reloading window to come back and host again. */
const hostPatienceMs = 3000;
const farewellMs = 1000;
const redialMs = 5000;

/** Gives a child's pi its assignment, and reports what becomes of it. It works on with no host. */
export class Bridge {
  readonly setup: BridgeSetup;
  private readonly env = portableEnvironment(process.env);
  private readonly client: Client;
  private readonly reporter: Reporter;

  /** Absent before the session starts, during a reload, and once pi is exiting. */
  private session: { pi: ExtensionAPI; context: ExtensionContext } | undefined;
  private assignment: Assignment | undefined;
  private delivered = false;
  private progress: Progress = { state: "working" };
  private occupied = false;
  private exiting = false;
  private readonly tools = new Map<string, string>();
  private escapeTimer: NodeJS.Timeout | undefined;
  private draftTimer: NodeJS.Timeout | undefined;

  constructor(setup: BridgeSetup) {
    this.setup = setup;
    this.reporter = new Reporter(setup.reportFile, () => void this.ring().then(() => this.exitIfDone()));
    this.client = new Client({
      store: setup.project.store,
      role: "bridge",
      handlers: { "bridge.assign": (assignment) => this.accept(assignment) },
      patienceMs: hostPatienceMs,
      summon: () => startServe(setup.runtime, setup.project, bareEnvironment(this.env)),
      greet: (host) => this.join(host),
      onLost: (error) => this.redial(error),
    });
  }

  attach(pi: ExtensionAPI): void {
    pi.on("session_start", (_event, context) => {
      this.session = { pi, context };
      this.dial();
      void this.advance();
    });
    pi.on("session_shutdown", ({ reason }) => this.detach(reason === "quit"));

    // The child is this one conversation: recovery and its result both depend on its session file.
    const stay = (_event: unknown, context: ExtensionContext): { cancel: true } => {
      context.ui.notify("This pi is a Pi Lanes child and keeps to its own session.", "warning");
      return { cancel: true };
    };
    pi.on("session_before_switch", stay);
    pi.on("session_before_fork", stay);

    pi.on("before_agent_start", ({ systemPromptOptions: options }) => {
      const prompt = this.assignment?.systemPrompt;
      if (prompt?.mode === "replace") options.customPrompt = prompt.text;
      if (prompt?.mode === "append") options.appendSystemPrompt += `\n\n${prompt.text}`;
    });

    // Joining again tells the host the new model. So does the next connection, if this one fails.
    pi.on("model_select", () => {
      if (this.client.connected) this.join(this.client.connected).catch(() => {});
    });

    pi.on("agent_start", () => {
      clearTimeout(this.escapeTimer);
      if (this.progress.state === "escaped") this.report({ state: "working" });
    });
    pi.on("turn_end", () => this.report(this.progress));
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
    return this.progress.state !== "working" && this.progress.state !== "escaped";
  }

  private dial(): void {
    this.client.connect().catch((error: unknown) => this.redial(error));
  }

  private redial(error: unknown): void {
    this.session?.context.ui.setStatus("pi-lanes", `Pi Lanes: ${messageOf(error)}`);
    setTimeout(() => this.dial(), redialMs).unref();
  }

  private async join(host: Host): Promise<void> {
    const { address, secret, isEnvironmentBorrowed } = this.setup;
    const model = this.session && currentModel(this.session.context);

    const isWanted = await host.call("bridge.join", {
      ...address,
      secret,
      env: isEnvironmentBorrowed ? undefined : this.env,
      model: model && `${model.provider}/${model.id}`,
      thinking: this.session?.pi.getThinkingLevel(),
    });
    this.session?.context.ui.setStatus("pi-lanes", undefined);
    if (!isWanted) this.exit();
  }

  /** Resolves once a host has heard, or none could be had. */
  private async ring(): Promise<void> {
    // A missed ring costs time and never a result: the next host reads the report file.
    await this.client.call("bridge.ring", { tool: [...this.tools.values()].at(-1) }).catch(() => {});
  }

  /** Each host sends the assignment again, so only a new brief counts. */
  private accept(assignment: Assignment): void {
    if (this.exiting || assignment.brief === this.assignment?.brief) return;

    this.assignment = assignment;
    this.delivered = false;
    this.progress = { state: "working" };
    void this.advance();
  }

  /** Does what a draft in the person's editor may have held back: our message, or our exit. */
  private async advance(): Promise<void> {
    clearTimeout(this.draftTimer);
    if (!this.session || !this.assignment || (this.delivered && !this.hasAnswered)) return;

    const { pi, context } = this.session;
    if (this.delivered && this.occupied !== this.isOccupied(context)) this.report(this.progress);

    const isHeld = !this.delivered && hasDraft(context);
    context.ui.setStatus(
      "pi-lanes-draft",
      isHeld ? "A message waits until you send or clear your draft." : undefined,
    );

    if (this.delivered || isHeld) {
      this.draftTimer = setTimeout(() => void this.advance(), draftCheckMs);
      return;
    }

    this.delivered = true;
    const error = await missingCredentials(context);
    if (error) this.report({ state: "unable", error });
    // Without `deliverAs`, a busy pi would drop the message.
    else pi.sendUserMessage(this.assignment.message, { deliverAs: "followUp" });
  }

  private settle(aborted: boolean, context: ExtensionContext): void {
    if (!this.delivered || this.hasAnswered) return;

    if (aborted) {
      this.escapeTimer = setTimeout(() => this.report({ state: "escaped" }), outlivesAbortMs);
    } else {
      this.report(settledAnswer(context));
      void this.advance();
    }
  }

  private isOccupied(context: ExtensionContext): boolean {
    return hasDraft(context) || !context.isIdle();
  }

  private report(progress: Progress): void {
    if (!this.session || !this.assignment) return;

    const { context } = this.session;
    this.progress = progress;
    this.occupied = this.isOccupied(context);
    this.reporter.write({
      brief: this.assignment.brief,
      progress,
      usage: sessionUsage(context),
      occupied: this.occupied,
    });
  }

  private exitIfDone(): void {
    if (!this.session || !this.hasAnswered || !this.reporter.isSaved || this.assignment?.interactive) return;
    if (!this.isOccupied(this.session.context)) this.exit();
  }

  private exit(): void {
    this.exiting = true;
    this.session?.context.shutdown();
  }

  private async detach(isQuitting: boolean): Promise<void> {
    this.session = undefined;
    clearTimeout(this.escapeTimer);
    clearTimeout(this.draftTimer);
    if (!isQuitting) return;

    // Only a host that is there now can witness this exit, so none is summoned.
    const farewell = this.exiting ? undefined : this.client.connected?.call("bridge.leaving", {});
    const patience = new Promise((resolve) => setTimeout(resolve, farewellMs));
    await Promise.race([farewell, patience]).catch(() => {});
    this.client.close();
  }
}
