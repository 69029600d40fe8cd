import { hasThinkingSuffix, trustFlag, withoutThinkingSuffix } from "../../checks/models.ts";
import { contactTool, delegationTools, handInTool } from "../../protocol/transcript.ts";
import type { ChildPlan } from "../store/plans.ts";
import type { Child } from "../store/state.ts";

/** pi's command line for a child. It holds no task, prompt or secret: those go through the bridge. */
export function piArguments(child: Child, session: string): string[] {
  const { plan, reported } = child;
  const { agent } = plan;
  const { pattern: model, provider } = modelOf(child);
  const thinking = reported.thinking ?? (model && hasThinkingSuffix(model) ? undefined : agent.thinking);

  return [
    ...["--session", session, trustFlag(plan.trusted)],
    // Without `--provider`, pi would take a model of that name from any provider that it has credentials for.
    ...(provider ? ["--provider", provider] : []),
    ...(model ? ["--model", provider ? model.slice(provider.length + 1) : model] : []),
    ...(thinking ? ["--thinking", thinking] : []),
    ...toolArguments(plan),
    ...(agent.inheritProjectContext ? [] : ["--no-context-files"]),
    // The bridge picks named skills out of all that pi finds.
    ...(agent.inheritSkills || plan.skills?.length ? [] : ["--no-skills"]),
    ...(plan.skills?.length ? agent.skillPaths.flatMap((path) => ["--skill", path]) : []),
    ...(agent.extensions ? ["--no-extensions"] : []),
    ...[...(agent.extensions ?? []), ...agent.extraExtensions].flatMap((path) => ["--extension", path]),
  ];
}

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

function toolArguments(plan: ChildPlan): string[] {
  const { excludeTools } = plan.agent;
  const tools = toolsOf(plan);
  if (tools?.length === 0) return ["--no-tools"];

  // An allow list leaves MCP tools in reach unless it names one.
  const hidesMcp = tools && !tools.some((tool) => tool.startsWith("mcp__"));
  const excluded = [...excludeTools, ...(hidesMcp ? ["mcp__*"] : [])];

  return [
    ...(tools ? ["--tools", tools.join(",")] : []),
    ...(excluded.length > 0 ? ["--exclude-tools", excluded.join(",")] : []),
  ];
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
