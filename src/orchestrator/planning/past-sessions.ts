import { contactTool, handInTool } from "../../api/child-tools.ts";
import { readingTools } from "../../config/agents/tool-names.ts";
import type { AgentDriver, ModelResponse } from "../ports/agent-driver.ts";
import type { RunChild } from "../state/run.ts";

// Finds out from a child's saved conversation what it did before it ended.

export function hasCalledWritingTool(agent: AgentDriver, runChild: RunChild): Promise<boolean> {
  const harmless = [...readingTools, handInTool, contactTool];
  return hasResponse(agent, runChild, ({ calledTools }) =>
    calledTools.some((name) => !harmless.includes(name)),
  );
}

/** Returns whether the child's model ever gave a complete response, which was paid for. */
export function hasTakenStep(agent: AgentDriver, runChild: RunChild): Promise<boolean> {
  return hasResponse(agent, runChild, ({ isWhole }) => isWhole);
}

/** Searches the child's responses. Those that it forked or continued do not count, but those that a retry took over do. */
async function hasResponse(
  agent: AgentDriver,
  { run, child }: RunChild,
  matches: (response: ModelResponse) => boolean,
): Promise<boolean> {
  const inherited = child.plan.takesOver ? 0 : (child.inheritedEntries ?? 0);
  for await (const response of agent.readResponses(run.layout.session(child.plan), inherited))
    if (matches(response)) return true;
  return false;
}
