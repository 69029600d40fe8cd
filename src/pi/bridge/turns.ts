import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import { outlivesAbortMs } from "../inbox.ts";
import type { Bridge } from "./bridge.ts";
import { Delivery, holdsForDraft } from "./delivery.ts";
import { hasModelFailed, isOccupied, settledAnswer, wasRetryCancelled } from "./session.ts";

/** pi has no event for a change in its editor, so the bridge polls. */
const pollMs = 200;

/** Sends the child's prompt when pi is ready for it, follows pi's turns, and decides when the child has answered. */
export class Turns {
  private readonly bridge: Bridge;
  private delivery = new Delivery();
  private isInTurn = false;
  /** The turn has ended, and its answer is final unless the child has more messages to read. */
  private isConcluding = false;
  private wasEscaped = false;
  private wasRecoveryCancelled = false;
  private escapeTimer: NodeJS.Timeout | undefined;
  private pollTimer: NodeJS.Timeout | undefined;

  constructor(bridge: Bridge) {
    this.bridge = bridge;
    bridge.inbox.onChange(() => this.conclude());
  }

  attach(pi: ExtensionAPI): void {
    pi.on("agent_start", () => {
      clearTimeout(this.escapeTimer);
      this.isInTurn = true;
      this.isConcluding = false;
      this.wasRecoveryCancelled = false;
      if (this.stopWaiting()) this.bridge.reporter.report();
      this.bridge.reporter.backToWork("escaped", "waiting");
    });
    pi.on("message_end", ({ message }) => {
      if (message.role !== "user" || this.delivery.state !== "sent") return;
      this.delivery.state = "taken";
      void this.advance();
    });
    pi.on("session_compact_failed", ({ aborted, reason }) => {
      this.wasRecoveryCancelled = aborted && reason === "overflow";
    });
    pi.on("agent_settled", ({ aborted }, context) => this.settle(aborted, context));
  }

  startNewPrompt(): void {
    clearTimeout(this.escapeTimer);
    this.isConcluding = false;
    this.delivery = new Delivery();
    this.bridge.reporter.progress = { state: "working" };
  }

  stopTimers(): void {
    clearTimeout(this.escapeTimer);
    clearTimeout(this.pollTimer);
  }

  /** Polls for what pi has no event for: whether the prompt can be sent, whether pi took it, and whether pi may exit. */
  async advance(): Promise<void> {
    clearTimeout(this.pollTimer);
    const { delivery } = this;
    const { session, assignment, reporter } = this.bridge;
    if (!session || !assignment || (delivery.state === "taken" && !reporter.hasAnswered)) return;

    const { context } = session;
    this.pollTimer = setTimeout(() => void this.advance(), pollMs);

    if (reporter.hasAnswered) {
      if (reporter.wasOccupied !== isOccupied(context)) reporter.report();
    } else if (delivery.state === "sent") {
      const cause = "Its pi has not accepted the prompt. An extension may have intercepted it.";
      if (delivery.isOverdue(context) && reporter.progress.state === "working")
        reporter.report({ state: "waiting", cause });
    } else if (!holdsForDraft(context) && (this.isInTurn || context.isIdle())) {
      // A pi that is busy outside a turn is compacting, and would drop the prompt.
      const obstacle = await delivery.send(session, assignment, this.bridge);
      if (obstacle) reporter.report(obstacle);
    }
  }

  acceptsMessages(context: ExtensionContext, isIdle: boolean): boolean {
    if (this.bridge.reporter.hasAnswered || this.delivery.state === "held" || holdsForDraft(context))
      return false;
    // After Esc, only the user may start the next turn.
    return !isIdle || (this.delivery.state === "taken" && !this.wasEscaped);
  }

  private settle(aborted: boolean, context: ExtensionContext): void {
    const { reporter, library } = this.bridge;
    this.isInTurn = false;
    if (this.delivery.state === "held" || reporter.hasAnswered) return;

    // pi does not count Esc as an abort while it waits or compacts in order to retry a request.
    this.wasEscaped = aborted || wasRetryCancelled(context, library) || this.wasRecoveryCancelled;
    if (this.wasEscaped) {
      this.escapeTimer = setTimeout(() => {
        this.stopWaiting();
        reporter.report({ state: "escaped" });
      }, outlivesAbortMs);
    } else if (this.delivery.state === "taken") {
      this.isConcluding = true;
      this.conclude();
    }
    void this.advance();
  }

  /** Reports the answer, unless the child still has a message to read or a run of its own to wait for. */
  private conclude(): void {
    const { session, assignment, inbox, nesting, waiting, reporter } = this.bridge;
    if (!session || !assignment || !this.isConcluding || !session.context.isIdle()) return;

    const hasMessage = inbox.hasWakingMessage();
    if ((hasMessage || nesting.isAwaiting) && !hasModelFailed(session.context)) {
      if (!hasMessage) waiting.betweenTurns();
      return;
    }
    this.isConcluding = false;
    this.stopWaiting();
    reporter.report(settledAnswer(session.context, assignment));
    void this.advance();
  }

  /** Withdraws the child's open questions and ends its waits. Returns whether the child was waiting. */
  private stopWaiting(): boolean {
    this.bridge.contact.withdraw();
    return this.bridge.waiting.end();
  }
}
