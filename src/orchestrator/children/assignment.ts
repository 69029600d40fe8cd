import type { Assignment, PrivateCopy } from "../../api/bridge.ts";
import { handInTool } from "../../api/child-tools.ts";
import { answerMessageId, type Message } from "../../api/notifications.ts";
import { limits } from "../../base/limits.ts";
import { oneLine } from "../../base/text.ts";
import { enclosingWorktree } from "../../platform/project.ts";
import { type Child, queuedSteers } from "../domain/state.ts";
import { requestedPause } from "../state/holds.ts";
import type { RunChild } from "../state/run.ts";
import { needsPrices } from "../state/spending.ts";

/** Returns everything that the host tells a child's bridge. */
export function assignmentOf({ run, child }: RunChild): Assignment {
  const { plan, prompt } = child;
  const { agent, skills, reads, output, outputSchema } = plan;
  const copy = findPrivateCopy({ run, child });

  const instructions = [
    copy && describePrivateCopy(copy),
    reads?.length && `Before you start, read each of these files if it exists: ${reads.join(", ")}`,
    outputSchema && `Hand in your result by calling \`${handInTool}\`, by itself, as your last action.`,
    output &&
      !outputSchema &&
      "Your last message is saved as a file for others to read. Put your whole result in that message. Do not write it to a file of your own.",
  ];

  return {
    prompt: prompt.number,
    message: prompt.notice ?? prompt.text,
    messages: pendingMessages(child),
    systemPrompt: agent.systemPrompt,
    instructions: instructions.filter((text) => typeof text === "string"),
    skills: { names: skills ?? [], andOthers: agent.inheritSkills && skills?.length !== 0 },
    // The bridge does not check MCP tools, which load later, or patterns, which may match nothing.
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

/** Returns the steers and answers that the child has not read yet. */
export function pendingMessages(child: Child): Message[] {
  const answers = [...child.messages.values()].flatMap(({ id, message, answer }): Message[] => {
    if (!answer) return [];
    const text = `The answer to "${oneLine(message, 120)}":\n\n${answer.text}`;
    return [{ id: answerMessageId(id), text, timing: "step" }];
  });
  const steers = queuedSteers(child).map(({ id, message, mode }): Message => {
    return { id, text: message, timing: mode === "follow_up" ? "turn" : "step" };
  });
  return [...answers.filter(({ id }) => !child.consumed.has(id)), ...steers];
}

/** Returns the child's worktree. A nested child may use its parent's with no record of that, so `cwd` is checked too. */
export function findPrivateCopy({ run, child }: RunChild): PrivateCopy | undefined {
  const recorded = run.handoffOf(child)?.worktree;
  const found = recorded ? undefined : enclosingWorktree(child.plan.cwd);
  const worktree = recorded ?? (found && { ...found, source: found.projectRoot });
  if (!worktree) return undefined;

  const { path, source, commonDirectory } = worktree;
  return { worktree: path, checkout: source, commonDirectory, output: child.plan.output?.path };
}

function describePrivateCopy({ worktree, checkout }: PrivateCopy): string {
  return [
    `Your folder, ${worktree}, is a private copy of the project (a git worktree). Make all of your changes there.`,
    `The user's own checkout is ${checkout}. When you are given a path in that checkout, use the same path in your copy:`,
    `${checkout}/a/b means ${worktree}/a/b.`,
    "You may read the checkout and other worktrees, but do not change them, not even with a shell command.",
  ].join(" ");
}
