import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import type { AssistantMessage } from "@earendil-works/pi-ai";
import type {
  AgentBeforeSettleEventResult,
  ExtensionAPI,
  ExtensionContext,
} from "@earendil-works/pi-coding-agent";
import type { Refusal } from "../../api/attempt-params.ts";
import type { Permit } from "../../api/bridge.ts";
import type { Usage } from "../../api/runs.ts";
import { oneLine } from "../../base/text.ts";
import { temporaryError } from "../../pi-support/provider-errors.ts";
import { handedIn, isWithdrawn } from "../../pi-support/session-entries.ts";
import type { Bridge } from "./bridge.ts";
import type { LoopWatch } from "./loop-watch.ts";
import { branchOf, lastAnswer, usageIn } from "./session.ts";

const pollMs = 250;

/**
 * Holds each request to the model until the host allows it. This one wait implements the concurrency limit, Pause,
 * spending limits and provider backoff. After a temporary error the same turn continues, and the model is not told.
 */
export class RequestGate {
  /** The child has given up its slot or has been held, so it must not continue without a host. */
  needsHost = false;
  private readonly bridge: Bridge;
  private readonly loops: LoopWatch;
  private permit: Permit | undefined;
  private isPermitUnused = false;
  private isHolding = false;
  private response: { status: number; headers: Record<string, string> } | undefined;
  private hasProviderAnswered = false;
  /** The last request's temporary error, and whether a host has allowed a request since. */
  private refusal: Refusal | undefined;
  private isRefusalWaitedOut = false;

  constructor(bridge: Bridge, loops: LoopWatch) {
    this.bridge = bridge;
    this.loops = loops;
  }

  /** Registers the handlers. Call this before the inbox's, so that a steer sent during a pause is in the next request. */
  attach(pi: ExtensionAPI): void {
    pi.on("turn_end", async ({ toolResults, outcome }, context) => {
      if (outcome !== "completed" || toolResults.length === 0 || handedIn(branchOf(context))) return;
      this.isPermitUnused = await this.hold(context, context.signal);
    });
    pi.on("turn_start", async (_event, context) => {
      if (!this.isPermitUnused) await this.hold(context, context.signal);
      this.isPermitUnused = false;
      this.response = undefined;
    });
    pi.on("agent_settled", () => {
      this.isPermitUnused = false;
    });

    pi.on("session_before_compact", async ({ reason, signal }, context) => {
      if (reason !== "manual" && !this.isPermitUnused) await this.hold(context, signal);
      this.response = undefined;
    });
    // pi compacts only once for an overflow, so after a provider's error it would fail the child.
    pi.on("session_compact_failed", ({ reason, errorMessage }, context) => {
      if (reason !== "overflow" || !errorMessage || !this.noteFailure(errorMessage, context)) return;
      const cause = "its provider failed while pi compacted the conversation";
      this.bridge.reporter.report({ state: "restart", reason: cause });
    });
    pi.on("cache_warming_decision", () => (this.isHolding ? { action: "stop" } : undefined));

    pi.on("after_provider_response", ({ status, headers }) => {
      this.response = { status, headers };
      this.hasProviderAnswered = true;
    });
    pi.on("message_update", () => this.noteAcceptance());
    pi.on("message_end", ({ message }, context) => {
      if (message.role === "assistant") this.noteEnd(message, context);
    });
    pi.on("agent_before_settle", ({ outcome, entries }, context) =>
      outcome === "error" && this.refusal && !this.bridge.reporter.hasAnswered
        ? tryAgain(entries, context)
        : undefined,
    );
  }

  /** Resolves to `false` if the wait is aborted. */
  private async hold(context: ExtensionContext, signal: AbortSignal | undefined): Promise<boolean> {
    // Once the child has answered, any further request is the user's own.
    if (this.bridge.reporter.hasAnswered || signal?.aborted) return false;

    const aborted = Promise.withResolvers<void>();
    const onAbort = (): void => aborted.resolve();
    const { ui } = context;
    const text = "Pi Lanes holds the next request. The run's status says why.";
    const status = setTimeout(() => ui.setStatus("pi-lanes-hold", text), 1000);
    signal?.addEventListener("abort", onAbort);
    this.isHolding = true;

    await Promise.race([this.obtainPermit(signal), aborted.promise]);

    this.isHolding = false;
    signal?.removeEventListener("abort", onAbort);
    clearTimeout(status);
    ui.setStatus("pi-lanes-hold", undefined);
    return !signal?.aborted;
  }

  private async obtainPermit(signal: AbortSignal | undefined): Promise<void> {
    const { link, reporter, entries } = this.bridge;
    const request = {
      usage: usageIn(entries),
      refusal: this.isRefusalWaitedOut ? undefined : this.refusal,
      loop: this.loops.take(),
    };
    this.needsHost ||= request.refusal !== undefined || request.loop !== undefined;

    // Work that cannot be saved would have to be paid for again after a crash.
    while (reporter.writeError !== undefined && !signal?.aborted) await sleep(pollMs);
    const mayGoAlone =
      !this.needsHost && !this.bridge.assignment?.isHeld && this.isWithinAllowance(request.usage);
    if (!link.isConnected && mayGoAlone) return;

    while (!signal?.aborted && !link.isClosed) {
      const permit = await link.proceed(request);
      if (permit) {
        Object.assign(this, { permit, needsHost: false, isRefusalWaitedOut: true });
        return;
      }
      await sleep(pollMs);
    }
  }

  private isWithinAllowance({ tokens, costUsd }: Usage): boolean {
    const allowance = this.permit?.allowance;
    if (!allowance) return false;
    return tokens < (allowance.tokens ?? Infinity) && costUsd < (allowance.costUsd ?? Infinity);
  }

  private noteAcceptance(): void {
    this.hasProviderAnswered = true;
    if (!this.permit?.isProbe) return;
    this.permit.isProbe = false;
    this.bridge.link.reportResponse(undefined);
  }

  private noteEnd(message: AssistantMessage, context: ExtensionContext): void {
    if (message.stopReason === "aborted") return;
    if (message.stopReason !== "error") this.noteAcceptance();

    const isError = message.stopReason === "error" && !this.bridge.library.isContextOverflow(message);
    if (!isError || !this.noteFailure(message.errorMessage ?? "", context)) this.refusal = undefined;
  }

  /** Returns whether the error is temporary. */
  private noteFailure(errorMessage: string, { model }: ExtensionContext): boolean {
    const { library, link, mask } = this.bridge;
    const now = Date.now();
    const failure = { stopReason: "error", errorMessage } as AssistantMessage;
    const isRetriedByPi = library.isRetryableAssistantError(failure);
    const temporary = temporaryError({ message: errorMessage, ...this.response, isRetriedByPi }, now);
    if (!temporary || !model || this.bridge.reporter.hasAnswered) return false;

    this.refusal = {
      id: randomUUID(),
      provider: model.provider,
      error: oneLine(mask(errorMessage), 300).replace(/[^.!?…]$/, "$&."),
      retryAt: temporary.retryAt,
      count: (this.refusal?.count ?? 0) + 1,
      since: this.refusal?.since ?? now,
      hasAnswered: this.hasProviderAnswered,
    };
    this.isRefusalWaitedOut = false;
    link.reportResponse(this.refusal);
    return true;
  }
}

/** Retries after pi has given up. Removes the error from the conversation, as pi does before its own retries. */
function tryAgain(
  entries: NonNullable<AgentBeforeSettleEventResult["entries"]>,
  context: ExtensionContext,
): AgentBeforeSettleEventResult | undefined {
  const branch = branchOf(context);
  const failed = lastAnswer(branch);
  // If pi has already removed the error, the user has cancelled pi's own retry with Esc.
  if (!failed?.id || isWithdrawn(failed, branch)) return undefined;
  const removal = { type: "context_edit", targetId: failed.id, replacement: null } as const;
  return { entries: [...entries, removal], continue: true };
}
