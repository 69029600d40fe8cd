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
  type TranscriptEntry,
} from "../../pi-support/session-entries.ts";
import { agentDirectory } from "../../platform/environment.ts";
import { neverHandedIn } from "./hand-in.ts";

// What the bridge reads from the pi that it lives in.

interface Billed {
  usage?: { totalTokens?: number; cost?: { total: number } };
  message?: Billed;
}

/** Less those of the conversation that the child continues or forks. */
export function ownEntries(context: ExtensionContext, assignment: Assignment | undefined): TranscriptEntry[] {
  return context.sessionManager.getEntries().slice(assignment?.inheritedEntries) as TranscriptEntry[];
}

export function branchOf(context: ExtensionContext): TranscriptEntry[] {
  return context.sessionManager.getBranch() as TranscriptEntry[];
}

/** Counts what pi's own totals count: answers, nested calls in tools, compactions and cache warming. */
export function usageIn(entries: TranscriptEntry[]): Usage {
  const usages = (entries as Billed[]).flatMap((entry) => entry.usage ?? entry.message?.usage ?? []);
  // A model that lacks one of its prices costs NaN.
  const known = (amount: unknown): number => (Number.isFinite(amount) ? (amount as number) : 0);
  return sumUsage(
    usages.map(({ totalTokens, cost }) => ({ tokens: known(totalTokens), costUsd: known(cost?.total) })),
  );
}

function lastAnswer(context: ExtensionContext): { entry?: TranscriptEntry; branch: TranscriptEntry[] } {
  const branch = branchOf(context);
  return { entry: branch.findLast(({ message }) => message?.role === "assistant"), branch };
}

/** What we need of the running pi's own code. */
export interface PiLibrary {
  isContextOverflow: typeof isContextOverflow;
  isRetryableAssistantError: typeof isRetryableAssistantError;
}

/** Whether pi has settled while it waited to try a failed request again, which only Esc brings about. */
export function wasRetryCancelled(context: ExtensionContext, library: PiLibrary): boolean {
  const { entry, branch } = lastAnswer(context);
  if (entry?.message?.stopReason !== "error" || !isWithdrawn(entry, branch)) return false;

  // pi withdraws an overflow too, and then settles by itself if there is nothing to compact.
  return !library.isContextOverflow(entry.message as AssistantMessage);
}

export function hasModelFailed(context: ExtensionContext): boolean {
  const { entry } = lastAnswer(context);
  return entry?.message !== undefined && answerOf(entry.message)?.state === "failed";
}

/** Marks where in the session a prompt after the first begins. */
const promptType = "pi-lanes-prompt";

function promptMarkIn(entries: TranscriptEntry[], { prompt }: Assignment): number {
  return entries.findIndex(({ customType, data }) => customType === promptType && data === prompt);
}

export function markPrompt(pi: ExtensionAPI, context: ExtensionContext, assignment: Assignment): void {
  const isMarked = assignment.prompt === 1 || promptMarkIn(ownEntries(context, assignment), assignment) >= 0;
  if (!isMarked) pi.appendEntry(promptType, assignment.prompt);
}

/** The entries of the conversation since the child was last given a prompt, by this attempt or an earlier one. */
export function entriesOfPrompt(context: ExtensionContext, assignment: Assignment): TranscriptEntry[] {
  const own = ownEntries(context, assignment);
  const since = new Set(own.slice(promptMarkIn(own, assignment) + 1).map(({ id }) => id));
  return branchOf(context).filter(({ id }) => since.has(id));
}

/** The answer of a pi that has settled without being aborted. */
export function settledAnswer(context: ExtensionContext, assignment: Assignment): Answer {
  const { entry, branch } = lastAnswer(context);
  const answer = entry?.message && answerOf(entry.message);
  const failure = answer?.state === "failed" ? answer : undefined;
  if (assignment.outputSchema)
    return handedIn(branch) ?? failure ?? { state: "failed", error: neverHandedIn };

  const output = answerText(entriesOfPrompt(context, assignment));
  const error =
    "It ended its turn without an answer, though it was asked for one. Resume the child to have it go on.";
  return failure ?? (output.trim() ? { state: "complete", output } : { state: "failed", error });
}

/** With no model at all, pi holds a stand-in. */
export function currentModel({ model }: ExtensionContext): ExtensionContext["model"] {
  return model?.provider === "unknown" ? undefined : model;
}

/** Returns why the child cannot work, if pi has started with another model than the one that it must have. */
export function wrongModel(context: ExtensionContext, wanted: string | undefined): string | undefined {
  const model = currentModel(context);
  const name = model && `${model.provider}/${model.id}`;
  if (!wanted || !name || name.toLowerCase() === wanted.toLowerCase()) return undefined;
  return `pi does not know the model ${wanted}, and would use ${name} in its place. "pi --list-models" lists the models that it has.`;
}

/** Why pi could not ask its model. It would drop our message without telling us. */
export async function missingCredentials(context: ExtensionContext): Promise<string | undefined> {
  const { modelRegistry } = context;
  const model = currentModel(context);
  if (!model) return 'pi has no model that it can use. Run "pi" and enter /login.';
  if (modelRegistry.hasConfiguredAuth(model)) return undefined;

  // Credentials that fail to resolve are as good as none.
  if (await modelRegistry.getProviderAuth(model.provider).catch(() => undefined)) return undefined;
  const keys = providerKeyNames(model.provider, agentDirectory(process.env)).join(" or ");
  return `pi has no credentials for ${model.provider}/${model.id}. Set ${keys}, or run "pi" and enter /login.`;
}

export function hasDraft(context: ExtensionContext): boolean {
  return context.ui.getEditorText().trim() !== "";
}
