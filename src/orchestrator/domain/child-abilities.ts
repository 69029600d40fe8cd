import { contactTool, delegationTools, handInTool } from "../../api/child-tools.ts";
import { withoutThinkingSuffix } from "../../api/thinking.ts";
import type { ChildPlan } from "../storage/schemas/plans.ts";
import type { Child } from "./state.ts";

/** What pi once chose is what the child keeps. `exact` is the model's `provider/id`, if that is known. */
export function modelOf({ plan, reported }: Child): { pattern?: string; provider?: string; exact?: string } {
  const pattern = reported.model ?? plan.model;
  const provider = reported.model?.split("/")[0] ?? plan.provider;
  return {
    pattern,
    provider,
    exact: reported.model ?? (provider && pattern && withoutThinkingSuffix(pattern)),
  };
}

/** Its agent's list, with those that its terms call for. `undefined` is pi's default tools. */
export function toolsOf({
  agent: { tools, excludeTools },
  outputSchema,
  skills,
}: ChildPlan): string[] | undefined {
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

/** Whether it has a tool that changes files, runs commands or has other children do so. */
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
