import { handInTool } from "../../api/child-tools.ts";
import type { ToolBudget } from "../../api/params.ts";
import { blocksOf, type PiEntry } from "../../pi-support/session-entries.ts";

// Calls are counted in the child's session, so a crash does not reset the budget.

const blockedByDefault = ["read", "grep", "find", "ls"];

interface BudgetedCall {
  toolCallId: string;
  toolName: string;
}

/** Returns the call's number, from 1. A call made by a tool is not in the session, and gets the latest number. */
function numberOf({ toolCallId }: BudgetedCall, entries: PiEntry[]): number {
  const calls = entries
    .flatMap(({ message }) => (message?.role === "assistant" ? blocksOf(message) : []))
    .filter(({ type }) => type === "toolCall");
  return calls.findLastIndex(({ id }) => id === toolCallId) + 1 || calls.length;
}

/** Returns why the call is blocked, if it is. */
export function blockReason(
  { hard, block = blockedByDefault }: ToolBudget,
  call: BudgetedCall,
  entries: PiEntry[],
): string | undefined {
  const isCovered = call.toolName !== handInTool && (block === "*" || block.includes(call.toolName));
  if (!isCovered || numberOf(call, entries) <= hard) return undefined;
  return `Blocked: your tool budget of ${hard} calls is spent. Finish now with what you have.`;
}

/** Returns the warning to add to the result of the call that reaches the soft limit. */
export function softLimitWarning(
  { soft, hard }: ToolBudget,
  call: BudgetedCall,
  entries: PiEntry[],
): string | undefined {
  if (numberOf(call, entries) !== soft) return undefined;
  return `[You have made ${soft} tool calls of a budget of ${hard}. Start to wrap up.]`;
}
