import type { AssistantMessage, isContextOverflow } from "@earendil-works/pi-ai";
import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import type { Answer, Assignment } from "../../protocol/bridge.ts";
import { sumUsage, type Usage } from "../../protocol/runs.ts";
import { answerOf, handedIn, isWithdrawn, type TranscriptEntry } from "../../protocol/transcript.ts";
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

/** The answer of a pi that has settled without being aborted. */
export function settledAnswer(context: ExtensionContext, wantsValue: boolean): Answer {
  const { entry, branch } = lastAnswer(context);
  const answer = entry?.message && answerOf(entry.message);

  if (wantsValue)
    return (
      handedIn(branch) ?? (answer?.state === "failed" ? answer : { state: "failed", error: neverHandedIn })
    );
  return (
    answer ?? {
      state: "failed",
      error: "pi ended its turn without an answer. Resume the child to have it go on.",
    }
  );
}

/** With no model at all, pi holds a stand-in. */
export function currentModel({ model }: ExtensionContext): ExtensionContext["model"] {
  return model?.provider === "unknown" ? undefined : model;
}

/** Why pi could not ask its model. It would drop our message without telling us. */
export async function missingCredentials(context: ExtensionContext): Promise<string | undefined> {
  const { modelRegistry } = context;
  const model = currentModel(context);
  if (!model) return 'pi has no model that it can use. Run "pi" and enter /login.';
  if (modelRegistry.hasConfiguredAuth(model)) return undefined;

  // Credentials that fail to resolve are as good as none.
  if (await modelRegistry.getProviderAuth(model.provider).catch(() => undefined)) return undefined;
  return `pi has no credentials for ${model.provider}. Run "pi" and enter /login, or set that provider's API key.`;
}

export function hasDraft(context: ExtensionContext): boolean {
  return context.ui.getEditorText().trim() !== "";
}
