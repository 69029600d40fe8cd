import { basename, dirname } from "node:path";
import * as z from "zod";
import { thinkingLevels } from "../../checks/models.ts";
import type { AgentSummary } from "../../protocol/api.ts";
import { resolveUserPath } from "../../protocol/environment.ts";
import { describeIssues } from "../../protocol/params.ts";
import type { AgentProfile } from "../store/entries.ts";
import type { Frontmattered } from "./frontmatter.ts";

export interface Agent {
  name: string;
  description: string;
  aliases: string[];
  source: AgentSummary["source"];
  file: string;
  launch: { profile: AgentProfile; model?: string; interactive: boolean } | { problem: string };
}

/** With commas, in brackets, or as a block list. A field with nothing after it is an empty list. */
const list = z
  .union([z.string(), z.array(z.string()), z.null(), z.literal(false)], "must be a list of names")
  .transform((value) => [value || []].flat().flatMap((item) => item.split(",")))
  .transform((items) => items.map((item) => item.trim()).filter(Boolean))
  .optional();

const flag = z.union([z.boolean(), z.stringbool()], "must be true or false").nullish();
/** In an override, `false` clears what the file says. */
const text = z.union([z.literal(false).transform(() => undefined), z.coerce.string()]).nullish();

const agentFields = z.looseObject({
  name: text,
  description: text,
  aliases: list,
  tools: list,
  excludeTools: list,
  disallowed_tools: list,
  disallowedTools: list,
  readonly: flag,
  model: text,
  thinking: z.union([z.enum(thinkingLevels), z.literal(false).transform(() => "off")]).nullish(),
  systemPrompt: text,
  systemPromptMode: z.enum(["replace", "append"]).nullish(),
  inheritProjectContext: flag,
  inheritSkills: flag,
  extensions: list,
  interactive: flag,
  disabled: flag,
});
type AgentFields = z.infer<typeof agentFields>;

/** Fields that confine or check an agent. Running it here would drop that. */
const unsupportedFields = ["runner", "launcher", "machine", "timeoutMs", "toolBudget", "outputSchema"];

const readingTools = ["read", "grep", "find", "ls", "show_diff"];
const builtInTools = [...readingTools, "bash", "powershell", "edit", "write"];
const foreignNames = new Map([
  ["Glob", "find"],
  ["MultiEdit", "edit"],
]);

export function agentName(file: string, fields: Record<string, unknown> = {}): string {
  return String(fields.name ?? "").trim() || basename(file, ".md");
}

/** Throws if a field has a value that it cannot have. */
export function defineAgent(
  file: string,
  source: Agent["source"],
  { fields: raw, body }: Frontmattered,
): Agent {
  const parsed = agentFields.safeParse(raw);
  if (!parsed.success) throw new Error(describeIssues(parsed.error));

  const fields = parsed.data;
  const name = agentName(file, fields);
  const problem = problemOf(fields);
  const prompt = fields.systemPrompt ?? body;

  const profile: AgentProfile = {
    name,
    systemPrompt: { mode: fields.systemPromptMode ?? "replace", text: prompt },
    ...toolLimits(fields),
    thinking: fields.thinking ?? undefined,
    inheritProjectContext: fields.inheritProjectContext ?? false,
    inheritSkills: fields.inheritSkills ?? false,
    extensions: fields.extensions?.map((path) =>
      /^\w+:/.test(path) ? path : resolveUserPath(path, process.env, dirname(file)),
    ),
  };
  const model = fields.model && fields.model !== "inherit" ? fields.model : undefined;

  return {
    name,
    description: fields.description ?? "",
    aliases: fields.aliases ?? [],
    source,
    file,
    launch: problem ? { problem } : { profile, model, interactive: fields.interactive ?? false },
  };
}

function problemOf(fields: AgentFields): string | undefined {
  if (fields.disabled) return 'It is disabled. Remove "disabled" from its file or its override.';

  const unsupported = unsupportedFields.find((field) => fields[field]);
  return (
    unsupported &&
    `It needs "${unsupported}", which Pi Lanes does not have. Remove that field to run it here.`
  );
}

function toolLimits(fields: AgentFields): Pick<AgentProfile, "tools" | "excludeTools"> {
  const listed = fields.tools?.[0] === "inherit" ? undefined : fields.tools?.map(toolName);
  const denied = [fields.excludeTools, fields.disallowed_tools, fields.disallowedTools].flatMap(
    (each) => each ?? [],
  );

  return {
    tools: fields.readonly ? readingTools.filter((tool) => listed?.includes(tool) ?? true) : listed,
    // pi cannot deny a part of a tool, as in `Bash(rm:*)`, so it denies all of it.
    excludeTools: denied.map((tool) => toolName(tool.replace(/\(.*/, ""))),
  };
}

/** Files written for other tools capitalise pi's own tools. An extension's tool keeps its spelling. */
function toolName(written: string): string {
  const name = foreignNames.get(written) ?? written.toLowerCase();
  return builtInTools.includes(name) ? name : written;
}
