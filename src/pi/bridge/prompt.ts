import { dirname } from "node:path";
import type { BeforeAgentStartEvent } from "@earendil-works/pi-coding-agent";
import type { Assignment } from "../../protocol/bridge.ts";

/** Makes pi's system prompt the child's. Gives the skills that were named and that pi does not know. */
export function shapePrompt(
  options: BeforeAgentStartEvent["systemPromptOptions"],
  assignment: Assignment,
): string[] {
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
  return skills.names.filter((name) => !options.skills.some((skill) => skill.name === name));
}
