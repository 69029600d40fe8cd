import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import type { Assignment, Progress } from "../../api/bridge.ts";
import { hasPrices, unpricedModelMessage } from "../../config/models.ts";
import type { Bridge } from "./bridge.ts";
import { exceededModelLimit } from "./limits.ts";
import { hasDraft, markPrompt, missingCredentials } from "./session.ts";

/** pi does not tell us when it drops a message. */
const acceptTimeoutMs = 10_000;

/** Tracks the delivery of one prompt to pi. Only a turn that ends after pi has taken the prompt can answer it. */
export class Delivery {
  state: "held" | "sent" | "taken" = "held";
  private sentAt = 0;

  isOverdue(context: ExtensionContext): boolean {
    return this.state === "sent" && context.isIdle() && performance.now() - this.sentAt > acceptTimeoutMs;
  }

  /** Sends the prompt once the messages of earlier nested runs are in the inbox. Returns why the child cannot work, if so. */
  async send(
    { pi, context }: { pi: ExtensionAPI; context: ExtensionContext },
    assignment: Assignment,
    { setup, nesting, startFault }: Bridge,
  ): Promise<Progress | undefined> {
    const { message, modelLimits, needsPrices } = assignment;
    this.state = "sent";
    this.sentAt = performance.now();

    const [fault, error] = await Promise.all([startFault, missingCredentials(context), nesting.caughtUp]);
    if (fault) return fault;
    if (error) return { state: "unable", error, isBorrowed: setup.isEnvironmentBorrowed };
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

/** Returns whether the user has a draft. Call this only when a message waits, because it tells the user that one does. */
export function holdsForDraft(context: ExtensionContext): boolean {
  const isHeld = hasDraft(context);
  const status = isHeld ? "A message waits until you send or clear your draft." : undefined;
  context.ui.setStatus("pi-lanes-draft", status);
  return isHeld;
}
