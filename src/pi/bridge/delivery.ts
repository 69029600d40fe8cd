import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import type { Assignment, Progress } from "../../api/bridge.ts";
import { hasPrices, unpricedModelMessage } from "../../config/prices.ts";
import { exceededModelLimit } from "./limits.ts";
import { hasDraft, markPrompt, missingCredentials } from "./session.ts";

/** pi does not tell us when it drops a message. */
const takesMessageMs = 10_000;

export const untaken = "Its pi has not taken our message. An extension may have intercepted it.";

/** The way of one brief into pi. Only a turn that ends after pi has taken it can answer it. */
export class Delivery {
  state: "held" | "sent" | "taken" = "held";
  private sentAt = 0;

  isOverdue(context: ExtensionContext): boolean {
    return this.state === "sent" && context.isIdle() && performance.now() - this.sentAt > takesMessageMs;
  }

  /** It goes once `ready` has resolved. Gives the reason if the child cannot work on it. */
  async send(
    { pi, context }: { pi: ExtensionAPI; context: ExtensionContext },
    assignment: Assignment,
    {
      ready,
      isBorrowed,
      startFault,
    }: { ready?: Promise<void>; isBorrowed: boolean; startFault?: Promise<Progress | undefined> },
  ): Promise<Progress | undefined> {
    const { message, modelLimits, needsPrices } = assignment;
    this.state = "sent";
    this.sentAt = performance.now();

    const [fault, error] = await Promise.all([startFault, missingCredentials(context), ready]);
    if (fault) return fault;
    if (error) return { state: "unable", error, isBorrowed };
    const breach = exceededModelLimit(modelLimits, context.model, pi.getThinkingLevel());
    if (breach) return { state: "failed", error: breach };
    const { model } = context;
    if (needsPrices && model && !hasPrices(model))
      return { state: "failed", error: unpricedModelMessage(`${model.provider}/${model.id}`) };

    markPrompt(pi, context, assignment);
    // Without `deliverAs`, a busy pi would drop the message.
    pi.sendUserMessage(message, { deliverAs: "followUp" });
    return undefined;
  }
}

/** To be asked only when a message waits, since it tells the person so. */
export function holdsForDraft(context: ExtensionContext): boolean {
  const isHeld = hasDraft(context);
  context.ui.setStatus(
    "pi-lanes-draft",
    isHeld ? "A message waits until you send or clear your draft." : undefined,
  );
  return isHeld;
}
