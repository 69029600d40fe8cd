import type { AssistantMessage, isContextOverflow, isRetryableAssistantError } from "@earendil-works/pi-ai";
import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import type { Answer, Assignment } from "../../api/bridge.ts";
import { sumUsage, type Usage } from "../../api/runs.ts";
import { providerKeyNames } from "../../config/provider-keys.ts";
import {
  answerOf,
  answerText,
  handedIn,
  isWithdrawn,
  type PiEntry,
} from "../../pi-support/session-entries.ts";
import { agentDirectory } from "../../platform/environment.ts";
import { neverHandedIn } from "./hand-in.ts";

// Reads the state of the pi session in which the bridge runs.

interface Billed {
  usage?: { totalTokens?: number; cost?: { total: number } };
  message?: Billed;
}

/** Returns the session's entries, without those of the conversation that the child continues or forks. */
export function ownEntries(context: ExtensionContext, assignment: Assignment | undefined): PiEntry[] {
  return context.sessionManager.getEntries().slice(assignment?.inheritedEntries) as PiEntry[];
}

export function branchOf(context: ExtensionContext): PiEntry[] {
  return context.sessionManager.getBranch() as PiEntry[];
}

/** Counts what pi's own totals count: answers, nested calls in tools, compactions and cache warming. */
export function usageIn(entries: PiEntry[]): Usage {
  const usages = (entries as Billed[]).flatMap((entry) => entry.usage ?? entry.message?.usage ?? []);
  // A model that lacks one of its prices costs NaN.
  const known = (amount: unknown): number => (Number.isFinite(amount) ? (amount as number) : 0);
  return sumUsage(
    usages.map(({ totalTokens, cost }) => ({ tokens: known(totalTokens), costUsd: known(cost?.total) })),
  );
}

export function lastAnswer(branch: PiEntry[]): PiEntry | undefined {
  return branch.findLast(({ message }) => message?.role === "assistant");
}

/** The functions that the bridge needs from the running pi. */
export interface PiLibrary {
  isContextOverflow: typeof isContextOverflow;
  isRetryableAssistantError: typeof isRetryableAssistantError;
}

/** Returns whether pi settled while it waited to retry a failed request. Only Esc causes that. */
export function wasRetryCancelled(context: ExtensionContext, library: PiLibrary): boolean {
  const branch = branchOf(context);
  const entry = lastAnswer(branch);
  if (entry?.message?.stopReason !== "error" || !isWithdrawn(entry, branch)) return false;

  // pi withdraws an overflow too, and then settles by itself if there is nothing to compact.
  return !library.isContextOverflow(entry.message as AssistantMessage);
}

export function hasModelFailed(context: ExtensionContext): boolean {
  const entry = lastAnswer(branchOf(context));
  return entry?.message !== undefined && answerOf(entry.message)?.state === "failed";
}

/** Marks where in the session a prompt after the first begins. */
const promptType = "pi-lanes-prompt";

function promptMarkIn(entries: PiEntry[], { prompt }: Assignment): number {
  return entries.findIndex(({ customType, data }) => customType === promptType && data === prompt);
}

export function markPrompt(pi: ExtensionAPI, context: ExtensionContext, assignment: Assignment): void {
  const isMarked = assignment.prompt === 1 || promptMarkIn(ownEntries(context, assignment), assignment) >= 0;
  if (!isMarked) pi.appendEntry(promptType, assignment.prompt);
}

/** Returns the entries since the child's latest prompt, whether this attempt or an earlier one sent that prompt. */
export function entriesOfPrompt(context: ExtensionContext, assignment: Assignment): PiEntry[] {
  const own = ownEntries(context, assignment);
  const since = new Set(own.slice(promptMarkIn(own, assignment) + 1).map(({ id }) => id));
  return branchOf(context).filter(({ id }) => since.has(id));
}

/** Returns the answer of a pi that has settled without being aborted. */
export function settledAnswer(context: ExtensionContext, assignment: Assignment): Answer {
  const branch = branchOf(context);
  const entry = lastAnswer(branch);
  const answer = entry?.message && answerOf(entry.message);
  const failure = answer?.state === "failed" ? answer : undefined;
  if (assignment.outputSchema)
    return handedIn(branch) ?? failure ?? { state: "failed", error: neverHandedIn };

  const output = answerText(entriesOfPrompt(context, assignment));
  const error = "The child ended its turn without an answer, even after a reminder. Resume it to continue.";
  return failure ?? (output.trim() ? { state: "complete", output } : { state: "failed", error });
}

/** Returns pi's model, but not the placeholder that pi holds when it has none. */
export function currentModel({ model }: ExtensionContext): ExtensionContext["model"] {
  return model?.provider === "unknown" ? undefined : model;
}

/** Returns an error message if pi has started with a different model than the child must have. */
export function wrongModel(context: ExtensionContext, wanted: string | undefined): string | undefined {
  const model = currentModel(context);
  const name = model && `${model.provider}/${model.id}`;
  if (!wanted || !name || name.toLowerCase() === wanted.toLowerCase()) return undefined;
  return `pi does not know the model ${wanted}, and would use ${name} in its place. "pi --list-models" lists the models that it has.`;
}

/** Returns why pi cannot call its model. In that case pi would drop the prompt without an error. */
export async function missingCredentials(context: ExtensionContext): Promise<string | undefined> {
  const { modelRegistry } = context;
  const model = currentModel(context);
  if (!model) return 'pi has no model that it can use. Run "pi" and enter /login.';
  if (modelRegistry.hasConfiguredAuth(model)) return undefined;

  // Credentials that cannot be resolved count as missing.
  if (await modelRegistry.getProviderAuth(model.provider).catch(() => undefined)) return undefined;
  const keys = providerKeyNames(model.provider, agentDirectory(process.env)).join(" or ");
  return `pi has no credentials for ${model.provider}/${model.id}. Set ${keys}, or run "pi" and enter /login.`;
}

export function hasDraft(context: ExtensionContext): boolean {
  return context.ui.getEditorText().trim() !== "";
}

export function isOccupied(context: ExtensionContext): boolean {
  return hasDraft(context) || !context.isIdle();
}
