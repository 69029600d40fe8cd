import { handInTool } from "../../api/child-tools.ts";
import type { ToolBudget } from "../../api/params.ts";
import { blocksOf, type TranscriptEntry } from "../../pi-support/session-entries.ts";

// A child's calls are counted in its session, so a crash gives it no new budget.

const blockedByDefault = ["read", "grep", "find", "ls"];

interface Call {
  toolCallId: string;
  toolName: string;
}

/** From 1. A call that a tool makes is not in the session, and counts as the latest that is. */
function numberOf({ toolCallId }: Call, entries: TranscriptEntry[]): number {
  const calls = entries
    .flatMap(({ message }) => (message?.role === "assistant" ? blocksOf(message) : []))
    .filter(({ type }) => type === "toolCall");
  return calls.findLastIndex(({ id }) => id === toolCallId) + 1 || calls.length;
}

/** Why a call may not go ahead. */
export function blockReason(
  { hard, block = blockedByDefault }: ToolBudget,
  call: Call,
  entries: TranscriptEntry[],
): string | undefined {
  const isCovered = call.toolName !== handInTool && (block === "*" || block.includes(call.toolName));
  if (!isCovered || numberOf(call, entries) <= hard) return undefined;
  return `Blocked: your tool budget of ${hard} calls is spent. Finish now with what you have.`;
}

/** What is added to the result of the one call that reaches the soft limit. */
export function nudge(
  { soft, hard }: ToolBudget,
  call: Call,
  entries: TranscriptEntry[],
): string | undefined {
  if (numberOf(call, entries) !== soft) return undefined;
  return `[You have made ${soft} tool calls of a budget of ${hard}. Start to wrap up.]`;
}
