import { dirname } from "node:path";
import type { BeforeAgentStartEvent, ExtensionAPI } from "@earendil-works/pi-coding-agent";
import type { Assignment, Report } from "../../api/bridge.ts";

type PromptOptions = BeforeAgentStartEvent["systemPromptOptions"];

/** Applies the child's instructions, context files and skills to pi's system prompt. */
export function shapePrompt(options: PromptOptions, assignment: Assignment): void {
  const { systemPrompt, instructions, skills, withheldFolder } = assignment;

  const appended = systemPrompt.mode === "append" ? [systemPrompt.text] : [];
  if (systemPrompt.mode === "replace") options.customPrompt = systemPrompt.text;
  options.appendSystemPrompt = [options.appendSystemPrompt, ...appended, ...instructions]
    .filter(Boolean)
    .join("\n\n");
  options.contextFiles = options.contextFiles.filter(({ path }) => dirname(path) !== withheldFolder);

  options.skills = options.skills.flatMap((skill) => {
    if (skills.names.includes(skill.name)) return { ...skill, disableModelInvocation: false };
    return skills.andOthers ? skill : [];
  });
}

export function missingFrom(
  pi: ExtensionAPI,
  options: PromptOptions,
  { skills, tools }: Assignment,
): Report["missing"] {
  const lacking = (kind: "skill" | "tool", wanted: string[], known: { name: string }[]): Report["missing"] =>
    wanted.filter((name) => !known.some((each) => each.name === name)).map((name) => ({ kind, name }));

  return [...lacking("skill", skills.names, options.skills), ...lacking("tool", tools, pi.getAllTools())];
}
