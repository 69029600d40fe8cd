import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import { handInTool, waitingTools } from "../../api/child-tools.ts";
import type { ModelLimits, ToolBudget } from "../../api/params.ts";
import { thinkingLevels } from "../../api/thinking.ts";
import { afterAwakeTime } from "../../base/awake-time.ts";
import { describeDuration, oneLine } from "../../base/text.ts";
import { matchesModel } from "../../config/models.ts";
import { blocksOf, type PiEntry } from "../../pi-support/session-entries.ts";
import type { Bridge } from "./bridge.ts";
import { answerReminder, invalidTooOften, reminder } from "./hand-in.ts";
import { branchOf, entriesOfPrompt, ownEntries } from "./session.ts";

/** Enforces the child's tool budget, tool timeout and `outputSchema`. */
export function enforceLimits(pi: ExtensionAPI, bridge: Bridge): void {
  const timers = new Map<string, () => void>();
  const owesAnswer = (): boolean => !bridge.reporter.hasAnswered && !bridge.nesting.isAwaiting;

  pi.on("tool_call", (call, context) => {
    const budget = bridge.assignment?.toolBudget;
    const reason = budget && blockReason(budget, call, ownEntries(context, bridge.assignment));
    return reason ? { block: true, reason } : undefined;
  });
  pi.on("tool_result", (result, context) => {
    const budget = bridge.assignment?.toolBudget;
    const text = budget && softLimitWarning(budget, result, ownEntries(context, bridge.assignment));
    return text ? { content: [...result.content, { type: "text", text }] } : undefined;
  });

  pi.on("tool_execution_start", ({ toolCallId, toolName }, context) => {
    const ms = bridge.assignment?.toolTimeoutMs;
    if (!ms || waitingTools.includes(toolName)) return;

    const error = `The child's call to ${oneLine(toolName, 64)} timed out after ${describeDuration(ms)}. Resume it, or raise toolTimeoutMs.`;
    const cancel = afterAwakeTime(ms, () => bridge.fail(error, context));
    timers.set(toolCallId, cancel);
  });
  pi.on("tool_execution_end", ({ toolCallId }) => {
    timers.get(toolCallId)?.();
    timers.delete(toolCallId);
  });

  pi.on("turn_end", (_event, context) => {
    const error =
      bridge.assignment?.outputSchema !== undefined && owesAnswer() && invalidTooOften(branchOf(context));
    if (error) bridge.fail(error, context);
  });
  pi.on("agent_before_settle", ({ outcome, continue: continues }, context) => {
    const given = bridge.assignment;
    if (outcome !== "completed" || continues || !given || !owesAnswer()) return undefined;
    return given.outputSchema ? reminder(branchOf(context)) : answerReminder(entriesOfPrompt(context, given));
  });
}

/**
 * Returns the limit that the model breaks, if any. Only pi can resolve a model pattern and a default thinking level, so
 * the bridge checks this before the first request.
 */
export function exceededModelLimit(
  { thinking, models }: ModelLimits = { models: [] },
  model: ExtensionContext["model"],
  level: (typeof thinkingLevels)[number],
): string | undefined {
  if (thinking && thinkingLevels.indexOf(level) > thinkingLevels.indexOf(thinking))
    return `The child's thinking level, ${level}, is above subagents.maxThinking, which is ${thinking}. Give it a lower one.`;

  const name = `${model?.provider}/${model?.id}`;
  const broken = models.find((patterns) => !patterns.some((pattern) => matchesModel(pattern, name)));
  return (
    broken &&
    `The child's model, ${name}, is outside subagents.modelScope. Give it one of: ${broken.join(", ")}.`
  );
}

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
function blockReason(
  { hard, block = blockedByDefault }: ToolBudget,
  call: BudgetedCall,
  entries: PiEntry[],
): string | undefined {
  const isCovered = call.toolName !== handInTool && (block === "*" || block.includes(call.toolName));
  if (!isCovered || numberOf(call, entries) <= hard) return undefined;
  return `Blocked: your tool budget of ${hard} calls is spent. Finish now with what you have.`;
}

/** Returns the warning to add to the result of the call that reaches the soft limit. */
function softLimitWarning(
  { soft, hard }: ToolBudget,
  call: BudgetedCall,
  entries: PiEntry[],
): string | undefined {
  if (numberOf(call, entries) !== soft) return undefined;
  return `[You have made ${soft} tool calls of a budget of ${hard}. Start to wrap up.]`;
}
