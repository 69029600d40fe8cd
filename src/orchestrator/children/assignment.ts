import type { Assignment } from "../../api/bridge.ts";
import { handInTool } from "../../api/child-tools.ts";
import { answerMessageId, type Message } from "../../api/notifications.ts";
import { limits } from "../../base/limits.ts";
import { oneLine } from "../../base/text.ts";
import { type Child, queuedSteers } from "../domain/state.ts";
import { requestedPause } from "../state/holds.ts";
import type { RunChild } from "../state/run.ts";
import { needsPrices } from "../state/spending.ts";
import { describePrivateCopy, privateCopyOf } from "./private-copy.ts";

/** All that a child's bridge is told. */
export function assignmentOf({ run, child }: RunChild): Assignment {
  const { plan, prompt } = child;
  const { agent, skills, reads, output, outputSchema } = plan;
  const copy = privateCopyOf({ run, child });

  const instructions = [
    copy && describePrivateCopy(copy),
    reads?.length && `Before you start, read those of these files that exist: ${reads.join(", ")}`,
    outputSchema &&
      `Hand in your result by calling \`${handInTool}\`, by itself, as the last thing that you do.`,
    output &&
      !outputSchema &&
      "Your last message is saved as a file for others to read. Put the whole of your result in it, rather than in a file of your own.",
  ];

  return {
    prompt: prompt.number,
    message: prompt.notice ?? prompt.text,
    messages: pendingMessages(child),
    systemPrompt: agent.systemPrompt,
    instructions: instructions.filter((text) => typeof text === "string"),
    skills: { names: skills ?? [], andOthers: agent.inheritSkills && skills?.length !== 0 },
    // MCP tools come later, and a pattern asks for whatever there is.
    tools: (agent.tools ?? []).filter(
      (tool) => !/^mcp__|\*/.test(tool) && !agent.excludeTools.includes(tool),
    ),
    modelLimits: plan.modelLimits,
    withheldFolder: agent.inheritGlobalContext ? undefined : run.state.spec.agentDirectory,
    inheritedEntries: child.inheritedEntries ?? 0,
    outputSchema,
    toolBudget: plan.toolBudget,
    toolTimeoutMs: plan.toolTimeoutMs,
    noProgressLimit: run.state.spec.noProgressLimit ?? limits.defaultNoProgressLimit,
    needsPrices: needsPrices(run.root.state.spec.userLimits) && needsPrices(run.root.state.userLimits),
    interactive: plan.interactive,
    isHeld: requestedPause({ run, child }) !== undefined,
    isMoving: child.attempts.at(-1)?.backend !== child.backend,
  };
}

/** The steers and answers that a child has yet to read. */
export function pendingMessages(child: Child): Message[] {
  const answers = [...child.messages.values()].flatMap(({ id, message, answer }): Message[] =>
    answer
      ? [
          {
            id: answerMessageId(id),
            text: `The answer to "${oneLine(message, 120)}":\n\n${answer.text}`,
            timing: "step",
          },
        ]
      : [],
  );
  const steers = queuedSteers(child).map(
    ({ id, message, mode }): Message => ({
      id,
      text: message,
      timing: mode === "follow_up" ? "turn" : "step",
    }),
  );
  return [...answers.filter(({ id }) => !child.consumed.has(id)), ...steers];
}
