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
import type { HostApi } from "../../api/methods.ts";
import type { Usage } from "../../api/runs.ts";
import type { Mask } from "../../base/secrets.ts";
import { oneLine } from "../../base/text.ts";
import { temporaryError } from "../../pi-support/provider-errors.ts";
import { handedIn, isWithdrawn } from "../../pi-support/session-entries.ts";
import type { Link } from "./link.ts";
import { branchOf, type PiLibrary } from "./session.ts";

const lookEveryMs = 250;

export interface GateOwner {
  link: Link;
  library: PiLibrary;
  mask: Mask;
  /** The child has answered, so any further request is the user's own. */
  hasAnswered: () => boolean;
  /** The last host said that the child is to be paused. */
  isHeld: () => boolean;
  usage: () => Usage;
  /** The child's session file and report are up to date on disk. */
  isSaved: () => boolean;
  /** Returns the loop that the child is in, once. */
  takeLoop: () => HostApi["bridge.proceed"]["params"]["loop"];
  /** Only a new pi can go on. */
  restart: (reason: string) => void;
}

/**
 * Holds each request to the model until the host allows it. That one wait serves the concurrency limit, Pause, spending
 * limits and a provider's backoff. After a temporary error the same turn goes on, and the model is told nothing.
 */
export class RequestGate {
  /** The child has given up its slot, or has been held, so it must not go on without a host. */
  needsHost = false;
  private readonly owner: GateOwner;
  private permit: Permit | undefined;
  private isPermitUnused = false;
  private isHolding = false;
  private response: { status: number; headers: Record<string, string> } | undefined;
  private hasProviderAnswered = false;
  /** The last request's temporary error, and whether a host has allowed a request since. */
  private refusal: Refusal | undefined;
  private isRefusalWaitedOut = false;

  constructor(owner: GateOwner) {
    this.owner = owner;
  }

  /** It must come before the inbox, so that a steer which arrives during a pause is in the next request. */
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
      this.owner.restart("its provider failed while pi compacted the conversation");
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
      outcome === "error" && this.refusal && !this.owner.hasAnswered()
        ? tryAgain(entries, context)
        : undefined,
    );
  }

  /** Resolves to `false` if the wait is aborted. */
  private async hold(context: ExtensionContext, signal: AbortSignal | undefined): Promise<boolean> {
    if (this.owner.hasAnswered() || signal?.aborted) return false;

    const aborted = Promise.withResolvers<void>();
    const onAbort = (): void => aborted.resolve();
    const { ui } = context;
    const status = setTimeout(
      () => ui.setStatus("pi-lanes-hold", "Pi Lanes holds the next request. The run's status says why."),
      1000,
    );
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
    const { link, usage, isSaved, takeLoop } = this.owner;
    const request = {
      usage: usage(),
      refusal: this.isRefusalWaitedOut ? undefined : this.refusal,
      loop: takeLoop(),
    };
    this.needsHost ||= request.refusal !== undefined || request.loop !== undefined;

    // What cannot be saved would be paid for again after a crash.
    while (!isSaved() && !signal?.aborted) await sleep(lookEveryMs);
    const mayGoAlone = !this.needsHost && !this.owner.isHeld() && this.isWithinAllowance(request.usage);
    if (!link.isConnected && mayGoAlone) return;

    while (!signal?.aborted && !link.isClosed) {
      const permit = await link.proceed(request);
      if (permit) {
        Object.assign(this, { permit, needsHost: false, isRefusalWaitedOut: true });
        return;
      }
      await sleep(lookEveryMs);
    }
  }

  private isWithinAllowance({ tokens, costUsd }: Usage): boolean {
    const allowance = this.permit?.allowance;
    return (
      allowance !== undefined &&
      tokens < (allowance.tokens ?? Infinity) &&
      costUsd < (allowance.costUsd ?? Infinity)
    );
  }

  private noteAcceptance(): void {
    this.hasProviderAnswered = true;
    if (!this.permit?.isProbe) return;
    this.permit.isProbe = false;
    this.owner.link.tellResponse(undefined);
  }

  private noteEnd(message: AssistantMessage, context: ExtensionContext): void {
    if (message.stopReason === "aborted") return;
    if (message.stopReason !== "error") this.noteAcceptance();

    const isError = message.stopReason === "error" && !this.owner.library.isContextOverflow(message);
    if (!isError || !this.noteFailure(message.errorMessage ?? "", context)) this.refusal = undefined;
  }

  /** Returns whether the error is temporary. */
  private noteFailure(errorMessage: string, { model }: ExtensionContext): boolean {
    const { library, link, mask } = this.owner;
    const now = Date.now();
    const isRetriedByPi = library.isRetryableAssistantError({
      stopReason: "error",
      errorMessage,
    } as AssistantMessage);
    const temporary = temporaryError({ message: errorMessage, ...this.response, isRetriedByPi }, now);
    if (!temporary || !model || this.owner.hasAnswered()) return false;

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
    link.tellResponse(this.refusal);
    return true;
  }
}

/** pi has given up on the error. It is taken out of the conversation, as pi does before its own retries. */
function tryAgain(
  entries: NonNullable<AgentBeforeSettleEventResult["entries"]>,
  context: ExtensionContext,
): AgentBeforeSettleEventResult | undefined {
  const branch = branchOf(context);
  const failed = branch.findLast(({ message }) => message?.role === "assistant");
  // One that pi has already taken out is one whose retry the user has cancelled with Esc.
  if (!failed?.id || isWithdrawn(failed, branch)) return undefined;
  return {
    entries: [...entries, { type: "context_edit", targetId: failed.id, replacement: null }],
    continue: true,
  };
}
