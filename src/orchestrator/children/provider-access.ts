import type { Refusal } from "../../api/attempt-params.ts";
import type { ProviderWait } from "../../api/runs.ts";
import { limits } from "../../base/limits.ts";
import { describeDuration } from "../../base/text.ts";
import { modelOf } from "../domain/child-abilities.ts";
import { type Child, outcomeOf } from "../domain/state.ts";
import { backoffMs, type Requester, Throttle, type Throttles } from "../domain/throttle.ts";
import type { Run, RunChild } from "../state/run.ts";
import { usageOf } from "../state/spending.ts";
import type { Outage } from "../storage/schemas/entries.ts";
import type { RunSpec } from "../storage/schemas/plans.ts";

/** A new retry time is recorded only if it is at least this much later than the recorded one. */
const recordedStepMs = 1000;

/** Returns when the run stops waiting for an outage to end, and what happens then. */
export function waitLimitFor(
  { since, hasAnswered }: Outage,
  { providerWaitMs = limits.defaultProviderWaitMs }: Pick<RunSpec, "providerWaitMs">,
): { endsAt: number; outcome: "pause" | "fail" } {
  return hasAnswered
    ? { endsAt: since + providerWaitMs, outcome: "pause" }
    : { endsAt: since + Math.min(providerWaitMs, limits.unreachableWaitMs), outcome: "fail" };
}

/** Tracks what a child's provider has refused, and decides whether the child may send a request now. */
export class ProviderAccess {
  /** The provider refused the child's last request, and the child has not been allowed another. */
  isRefused = false;
  private readonly run: Run;
  private readonly child: Child;
  private readonly throttles: Throttles;
  private readonly requester: Requester;
  private lastRefusal: Refusal | undefined;
  /** When only this child's requests fail, only this child backs off. */
  private ownRetryAt = 0;
  private isProbing = false;

  constructor({ run, child }: RunChild, throttles: Throttles, wake: () => void) {
    this.run = run;
    this.child = child;
    this.throttles = throttles;
    this.requester = {
      notBefore: () => Math.max(this.ownRetryAt, this.outage?.retryAt ?? 0),
      group: `${run.root.id}/${this.model}`,
      hasOutage: () => this.outage !== undefined,
      waitEndsAt: (since) =>
        run.root.resumedAt > since ? since : since + (run.root.state.spec.providerWaitMs ?? Infinity),
      wake,
    };
  }

  noteRefusal(refusal: Refusal): void {
    if (refusal.id === this.lastRefusal?.id) return;
    const { root } = this.run;
    const { provider, error } = refusal;
    const now = root.now();
    const known = this.outage;

    const retryAt = this.throttleOf(provider).noteRefusal(this.requester, now, refusal.retryAt);
    this.ownRetryAt = now + backoffMs(refusal.count);
    this.isRefused = true;
    this.isProbing = false;

    const hasAnswered = refusal.hasAnswered || known?.hasAnswered || this.hasProviderAnswered(provider);
    if (!known || retryAt > known.retryAt + recordedStepMs || hasAnswered !== known.hasAnswered) {
      const since = known?.since ?? Math.max(refusal.since, root.state.waitsCountFrom);
      const latest = Math.max(retryAt, known?.retryAt ?? 0);
      const outage = { model: this.model, provider, error, since, retryAt: latest, hasAnswered };
      root.record({ type: "provider.refused", outage });
    }
    this.lastRefusal = refusal;
  }

  /** Does nothing unless the child's last request was a probe. */
  noteAcceptance(): void {
    if (!this.isProbing) return;
    this.isProbing = false;

    const { outage } = this;
    if (this.throttle?.noteAcceptance(this.requester, outage !== undefined) && outage)
      this.run.root.record({ type: "provider.recovered", model: this.model });
  }

  /** Notes that the child was allowed a request. Returns whether that request is a probe. */
  noteRequest(): boolean {
    this.isRefused = false;
    this.isProbing = this.throttle !== undefined;
    return this.isProbing;
  }

  /** Returns what the child must wait for before it starts a process or sends a request, if anything. */
  ask(step: "start" | "request"): ProviderWait | undefined {
    const { throttle, requester, outage } = this;
    if (!throttle) return undefined;

    const now = this.run.now();
    const mayGo = step === "start" ? throttle.mayStart(requester, now) : throttle.takeTurn(requester, now);
    if (mayGo) return undefined;

    const until = throttle.notBefore(requester);
    return {
      provider: this.provider as string,
      reason: (outage ?? this.lastRefusal)?.error ?? "It has refused the requests of other children.",
      until: until > now ? until : undefined,
    };
  }

  /**
   * Pauses the run if the outage has lasted for too long. If the provider's address has never answered, it returns
   * the error with which the child fails instead.
   */
  enforceWaitLimit(): string | undefined {
    const { outage, run } = this;
    const { root } = run;
    if (!outage || root.state.pauseRequest || root.now() < this.waitEndsAt) return undefined;

    const { endsAt, outcome } = waitLimitFor(outage, root.state.spec);
    const waited = describeDuration(endsAt - outage.since);
    if (outcome === "fail")
      return `The provider ${outage.provider} has not answered once in ${waited}: ${outage.error} Check its address and your network, then retry the run or resume the child.`;

    const message = `The provider ${outage.provider} has been failing for ${waited}: ${outage.error} Resume the run to try it again.`;
    root.record({ type: "run.paused", pause: { cause: "outage", message } });
    return undefined;
  }

  get waitEndsAt(): number {
    return this.outage ? waitLimitFor(this.outage, this.run.root.state.spec).endsAt : Infinity;
  }

  /** Leaves the provider's queue, so that a child which sends nothing does not keep the others waiting. */
  leave(): void {
    this.isProbing = false;
    this.throttle?.leave(this.requester);
  }

  private get model(): string {
    return this.child.plan.model ?? "";
  }

  private get outage(): Outage | undefined {
    return this.run.root.state.outages.get(this.model);
  }

  private get provider(): string | undefined {
    return this.lastRefusal?.provider ?? modelOf(this.child).provider ?? this.outage?.provider;
  }

  /** Is `undefined` while the provider works. */
  private get throttle(): Throttle | undefined {
    const { provider } = this;
    if (provider === undefined) return undefined;

    const now = this.run.now();
    if (this.outage || now < this.ownRetryAt) return this.throttleOf(provider);

    if (!this.throttles.get(provider)?.isActive(now)) this.throttles.delete(provider);
    return this.throttles.get(provider);
  }

  private throttleOf(provider: string): Throttle {
    const throttle = this.throttles.get(provider) ?? new Throttle();
    this.throttles.set(provider, throttle);
    return throttle;
  }

  private hasProviderAnswered(provider: string): boolean {
    return this.run.root.familyChildren().some(({ run, child }) => {
      if (modelOf(child).provider !== provider || child.attempts.length === 0) return false;
      return usageOf(run, child).tokens > 0 || outcomeOf(child)?.state === "complete";
    });
  }
}
