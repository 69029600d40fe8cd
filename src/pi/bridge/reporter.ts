import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import writeFileAtomic from "write-file-atomic";
import type { Progress, Report } from "../../api/bridge.ts";
import { contactTool } from "../../api/child-tools.ts";
import { messageOf } from "../../base/errors.ts";
import { oneLine } from "../../base/text.ts";
import { messageIdsIn } from "../../pi-support/session-entries.ts";
import type { Bridge } from "./bridge.ts";
import { isOccupied, usageIn } from "./session.ts";
import { SessionWriter } from "./session-writer.ts";

const retryMs = 1000;

/** Keeps the attempt's report file up to date, and notifies the host of each change. A failed write is retried. */
export class Reporter {
  progress: Progress = { state: "working" };
  missing: Report["missing"] = [];
  /** Whether the last report said that the user is busy in the child's terminal. */
  wasOccupied = false;
  readonly sessionWriter = new SessionWriter(() => this.noteWrite());
  private readonly bridge: Bridge;
  private readonly runningTools = new Map<string, string>();
  private reportedMessages = 0;
  private isAnswerUnreported = false;
  private reportError: string | undefined;
  private retry: NodeJS.Timeout | undefined;

  constructor(bridge: Bridge) {
    this.bridge = bridge;
  }

  get hasAnswered(): boolean {
    return ["complete", "failed", "unable", "restart"].includes(this.progress.state);
  }

  /** While a write fails, this pi holds the only copy of some of its work, and must not exit. */
  get writeError(): string | undefined {
    return this.sessionWriter.error ?? this.reportError;
  }

  attach(pi: ExtensionAPI): void {
    pi.on("ui_prompt_start", ({ title = "a question" }) => {
      if (this.progress.state === "working")
        this.report({ state: "waiting", cause: `An extension in its pi asks you: ${oneLine(title)}` });
    });
    pi.on("ui_prompt_end", () => this.backToWork("waiting"));

    // At this point the session file holds the messages that the model is about to read.
    pi.on("before_provider_request", () => {
      if (messageIdsIn(this.bridge.entries).length > this.reportedMessages) this.report();
    });
    pi.on("tool_execution_start", ({ toolCallId, toolName }) => {
      this.runningTools.set(toolCallId, toolName);
      void this.notifyHost();
    });
    pi.on("tool_execution_end", ({ toolCallId }) => {
      this.runningTools.delete(toolCallId);
      void this.notifyHost();
    });
  }

  backToWork(...from: Progress["state"][]): void {
    if (from.includes(this.progress.state)) this.report({ state: "working" });
  }

  report(progress = this.progress): void {
    const { session, assignment, entries, waiting, contact, mask } = this.bridge;
    if (!session || !assignment) return;

    const consumed = messageIdsIn(entries);
    this.reportedMessages = consumed.length;
    this.progress = progress;
    this.wasOccupied = isOccupied(session.context);
    const isAsking = waiting.isAwaiting && [...this.runningTools.values()].includes(contactTool);
    session.setBlocked(isAsking || progress.state === "waiting" || progress.state === "escaped");

    // The host ends this pi as soon as it has the answer, so the answer must be in the session file first.
    this.isAnswerUnreported = this.hasAnswered && this.sessionWriter.error !== undefined;
    if (this.isAnswerUnreported) return;
    this.write({
      prompt: assignment.prompt,
      progress: mask(progress),
      usage: usageIn(entries),
      consumed,
      said: mask(contact.said),
      isAwaiting: waiting.isAwaiting,
      missing: this.missing,
      occupied: this.wasOccupied,
    });
  }

  private write(report: Report): void {
    clearTimeout(this.retry);

    try {
      writeFileAtomic.sync(this.bridge.setup.reportFile, JSON.stringify(report), { mode: 0o600 });
      this.reportError = undefined;
    } catch (error) {
      this.reportError = messageOf(error);
      this.retry = setTimeout(() => this.write(report), retryMs);
    }
    this.noteWrite();
  }

  private noteWrite(): void {
    if (this.isAnswerUnreported && !this.sessionWriter.error) this.report();
    else void this.notifyHost().then(() => this.bridge.exitIfDone());
  }

  private notifyHost(): Promise<void> {
    return this.bridge.link.notify({
      tool: [...this.runningTools.values()].at(-1),
      writeError: this.writeError,
    });
  }
}
