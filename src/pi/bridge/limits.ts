import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import type { Assignment } from "../../api/bridge.ts";
import { waitingTools } from "../../api/child-tools.ts";
import type { ModelLimits } from "../../api/params.ts";
import { thinkingLevels } from "../../api/thinking.ts";
import { afterAwakeTime } from "../../base/awake-time.ts";
import { describeDuration, oneLine } from "../../base/text.ts";
import { matchesModel } from "../../config/models.ts";
import { answerReminder, invalidTooOften, reminder } from "./hand-in.ts";
import { branchOf, entriesOfPrompt, ownEntries } from "./session.ts";
import { blockReason, nudge } from "./tool-budget.ts";

export interface LimitsOwner {
  /** Absent until the host has given one. */
  assignment: () => Assignment | undefined;
  /** It has answered, or has more to hear before it can. */
  owesNothingYet: () => boolean;
  /** Ends the child's work as failed. */
  fail: (error: string, context: ExtensionContext) => void;
}

/** Holds a child to its tool budget, its time for one call and its `outputSchema`. */
export function enforceLimits(pi: ExtensionAPI, { assignment, owesNothingYet, fail }: LimitsOwner): void {
  const timers = new Map<string, () => void>();
  const wantsValue = (): boolean => assignment()?.outputSchema !== undefined && !owesNothingYet();

  pi.on("tool_call", (call, context) => {
    const budget = assignment()?.toolBudget;
    const reason = budget && blockReason(budget, call, ownEntries(context, assignment()));
    return reason ? { block: true, reason } : undefined;
  });
  pi.on("tool_result", (result, context) => {
    const budget = assignment()?.toolBudget;
    const text = budget && nudge(budget, result, ownEntries(context, assignment()));
    return text ? { content: [...result.content, { type: "text", text }] } : undefined;
  });

  pi.on("tool_execution_start", ({ toolCallId, toolName }, context) => {
    const ms = assignment()?.toolTimeoutMs;
    if (!ms || waitingTools.includes(toolName)) return;

    const error = `Its call to ${oneLine(toolName, 64)} timed out after ${describeDuration(ms)}. Resume it, or raise toolTimeoutMs.`;
    timers.set(
      toolCallId,
      afterAwakeTime(ms, () => fail(error, context)),
    );
  });
  pi.on("tool_execution_end", ({ toolCallId }) => {
    timers.get(toolCallId)?.();
    timers.delete(toolCallId);
  });

  pi.on("turn_end", (_event, context) => {
    const error = wantsValue() && invalidTooOften(branchOf(context));
    if (error) fail(error, context);
  });
  pi.on("agent_before_settle", ({ outcome, continue: goesOn }, context) => {
    const given = assignment();
    if (outcome !== "completed" || goesOn || !given || owesNothingYet()) return undefined;
    return given.outputSchema ? reminder(branchOf(context)) : answerReminder(entriesOfPrompt(context, given));
  });
}

/** Only pi knows what a model's pattern and a default level come to, so this is judged here, before any request. */
export function exceededModelLimit(
  { thinking, models }: ModelLimits = { models: [] },
  model: ExtensionContext["model"],
  level: (typeof thinkingLevels)[number],
): string | undefined {
  if (thinking && thinkingLevels.indexOf(level) > thinkingLevels.indexOf(thinking))
    return `Its thinking level, ${level}, is above subagents.maxThinking, which is ${thinking}. Give it a lower one.`;

  const name = `${model?.provider}/${model?.id}`;
  const broken = models.find((patterns) => !patterns.some((pattern) => matchesModel(pattern, name)));
  return (
    broken && `Its model, ${name}, is outside subagents.modelScope. Give it one of: ${broken.join(", ")}.`
  );
}
