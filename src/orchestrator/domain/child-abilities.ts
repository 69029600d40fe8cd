import { contactTool, delegationTools, handInTool } from "../../api/child-tools.ts";
import { withoutThinkingSuffix } from "../../api/thinking.ts";
import type { ChildPlan } from "../storage/schemas/plans.ts";
import type { Child } from "./state.ts";

/** Returns the child's model. A child keeps the model that pi first chose. `exact` is `provider/id`, if that is known. */
export function modelOf({ plan, reported }: Child): { pattern?: string; provider?: string; exact?: string } {
  const pattern = reported.model ?? plan.model;
  const provider = reported.model?.split("/")[0] ?? plan.provider;
  const exact = reported.model ?? (provider && pattern && withoutThinkingSuffix(pattern));
  return { pattern, provider, exact };
}

/** Returns the agent's tools and those that the child's options need. `undefined` means pi's default tools. */
export function toolsOf({ agent, outputSchema, skills }: ChildPlan): string[] | undefined {
  const { tools, excludeTools } = agent;
  if (!tools) return undefined;

  const needed = [
    outputSchema && handInTool,
    // A skill is a file that the child reads.
    skills?.length && "read",
    tools.length > 0 && contactTool,
    tools.includes(delegationTools.subagent) && delegationTools.replies,
  ].filter((tool) => typeof tool === "string");
  return [...new Set([...tools, ...needed])].filter((tool) => !excludeTools.includes(tool));
}

const writingTools = ["bash", "powershell", "edit", "write", delegationTools.subagent];

/** Returns whether the child has a tool that changes files, runs commands or delegates. */
export function canWrite(plan: ChildPlan): boolean {
  return hasAnyTool(plan, writingTools);
}

export function canEdit(plan: ChildPlan): boolean {
  return hasAnyTool(plan, ["edit", "write"]);
}

function hasAnyTool(plan: ChildPlan, wanted: string[]): boolean {
  const tools =
    toolsOf(plan) ?? ["bash", "edit", "write"].filter((tool) => !plan.agent.excludeTools.includes(tool));
  return tools.some((tool) => wanted.includes(tool));
}
