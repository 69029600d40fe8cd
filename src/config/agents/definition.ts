import { dirname } from "node:path";
import * as z from "zod";
import { delegationTools } from "../../api/child-tools.ts";
import type { AgentSummary } from "../../api/methods.ts";
import { jsonSchema, nameList, outputMode, outputPath, toolBudget } from "../../api/params.ts";
import { thinkingLevels } from "../../api/thinking.ts";
import { describeIssues } from "../../base/errors.ts";
import { resolveUserPath } from "../../platform/environment.ts";
import { asksForAcceptance } from "../pi-subagents/param-names.ts";
import { nameOfFile } from "./file-names.ts";
import { flagField, textField } from "./frontmatter.ts";
import type { AgentProfile, ChildOptions } from "./profile.ts";
import { type ToolLimits, toolFields, toolLimits } from "./tools.ts";

export interface LaunchableAgent {
  profile: AgentProfile;
  /** These are defaults for its children's params. */
  options: ChildOptions;
  model?: string;
  /** The provider to prefer if several providers have a model of that name. */
  provider?: string;
  /** The agent forks its lead's conversation, if it has a lead. */
  prefersFork: boolean;
  /** Its system prompt comes with Pi Lanes, so an update may change it though the user has changed nothing. */
  hasPackagedPrompt: boolean;
  reads?: string[];
  output?: string;
  outputMode?: z.infer<typeof outputMode>;
}

export interface Agent {
  name: string;
  description: string;
  aliases: string[];
  source: AgentSummary["source"];
  file: string;
  launch: LaunchableAgent | { problem: string };
}

const list = nameList.optional();
const blank = z.literal("").transform(() => undefined);
const milliseconds = z.coerce.number().int().min(1).nullish();

/** Accepts an object that is written as YAML, or as JSON in quotes. `false` means no value. */
function objectField<Schema extends z.ZodType>(schema: Schema) {
  return z.preprocess(
    (value) => (typeof value === "string" && value.startsWith("{") ? JSON.parse(value) : value || undefined),
    schema.optional(),
  );
}

const agentFields = z.looseObject({
  description: textField,
  alias: list,
  aliases: list,
  model: textField,
  defaultProvider: textField,
  thinking: z
    .union(
      [z.enum(thinkingLevels), z.literal(false).transform(() => "off"), blank],
      `must be one of ${thinkingLevels.join(", ")}`,
    )
    .nullish(),
  systemPrompt: textField,
  systemPromptMode: z.enum(["replace", "append"]).nullish(),
  inheritProjectContext: flagField,
  inheritGlobalContext: flagField,
  inheritSkills: flagField,
  skill: list,
  skills: list,
  skillPath: list,
  extensions: list,
  subagentOnlyExtensions: list,
  defaultReads: list,
  output: textField.transform((path) => path || undefined).pipe(outputPath.optional()),
  outputMode: outputMode.nullish(),
  outputSchema: objectField(jsonSchema),
  toolBudget: objectField(toolBudget),
  timeoutMs: milliseconds,
  toolTimeoutMs: milliseconds,
  interactive: flagField,
  defaultContext: z
    .union([z.enum(["fresh", "fork"]), z.literal(false), blank], 'must be "fresh" or "fork"')
    .nullish(),
  maxSubagentDepth: z
    .union([blank, z.null(), z.coerce.number().int().min(0)], "must be a whole number from 0")
    .optional(),
  allowedAgents: list,
  disabled: flagField,
});
type AgentFields = z.infer<typeof agentFields>;

/** Fields that confine an agent in ways that Pi Lanes cannot. Running such an agent would remove its confinement. */
const unsupportedFields = ["runner", "launcher", "machine", "sandbox", "sandboxMode"];

/** These are restrictions that lost their indentation or a letter. To ignore them would give the agent every tool. */
const strayRules = ["tool", "allow", "deny", "defaultPolicy", "*", "bash", "edit", "write"];

export const agentFieldNames = [
  ...Object.keys(toolFields.shape),
  ...Object.keys(agentFields.shape),
  ...unsupportedFields,
  "name",
  "package",
  "acceptance",
  "hooks",
];

export function agentName(file: string, fields: Record<string, unknown> = {}): string {
  const name = String(fields.name ?? "").trim() || nameOfFile(file);
  return fields.package ? `${fields.package}.${name}` : name;
}

interface AgentInput {
  /** Fields from settings, which apply unless the agent sets them. */
  defaults: object;
  /** The fields of the agent's file, and then those of each override. */
  layers: object[];
  body: string;
}

function parseFields<Schema extends z.ZodType>(schema: Schema, fields: object): z.infer<Schema> {
  const parsed = schema.safeParse(fields);
  if (!parsed.success) throw new Error(describeIssues(parsed.error));
  return parsed.data;
}

/** Builds an agent from its fields. Throws if a field has an invalid value. */
export function defineAgent(
  file: string,
  source: Agent["source"],
  { defaults, layers, body }: AgentInput,
): Agent {
  const fields = parseFields(agentFields, Object.assign({}, defaults, ...layers));
  const stray = strayRules.find((field) => field in fields);
  if (stray)
    throw new Error(
      `${stray}: this looks like a restriction, but is not a field. Indent it under "permission", or use "tools"`,
    );

  const limits = toolLimits(
    parseFields(toolFields, defaults),
    layers.map((layer) => parseFields(toolFields, layer)),
  );
  const name = agentName(file, fields);
  const problem = whyUnlaunchable(fields, limits);
  const skills = limits.mayUseSkills ? (fields.skills ?? fields.skill) : undefined;

  const launch: LaunchableAgent = {
    profile: profileOf(file, fields, limits, body),
    options: {
      skills: skills?.length ? skills : undefined,
      timeoutMs: fields.timeoutMs ?? undefined,
      toolBudget: fields.toolBudget,
      toolTimeoutMs: fields.toolTimeoutMs ?? undefined,
      outputSchema: fields.outputSchema,
      interactive: fields.interactive ?? false,
    },
    model: fields.model || undefined,
    hasPackagedPrompt: source === "packaged" && fields.systemPrompt === undefined,
    prefersFork: fields.defaultContext === "fork",
    provider: fields.defaultProvider ?? undefined,
    reads: fields.defaultReads,
    output: fields.output,
    outputMode: fields.outputMode ?? undefined,
  };
  const [description, aliases] = [fields.description ?? "", fields.aliases ?? fields.alias ?? []];
  return { name, description, aliases, source, file, launch: problem ? { problem } : launch };
}

function profileOf(file: string, fields: AgentFields, limits: ToolLimits, body: string): AgentProfile {
  const located = (path: string): string =>
    /^\w+:/.test(path) ? path : resolveUserPath(path, process.env, dirname(file));
  const { tools, excludeTools, providers, mayUseSkills } = limits;

  return {
    name: agentName(file, fields),
    systemPrompt: { mode: fields.systemPromptMode ?? "replace", text: fields.systemPrompt ?? body },
    tools,
    excludeTools,
    thinking: fields.thinking ?? undefined,
    inheritProjectContext: fields.inheritProjectContext ?? false,
    inheritGlobalContext: fields.inheritGlobalContext ?? false,
    inheritSkills: mayUseSkills && (fields.inheritSkills ?? false),
    skillPaths: (fields.skillPath ?? []).map(located),
    extensions: fields.extensions?.map(located),
    extraExtensions: [...(fields.subagentOnlyExtensions ?? []), ...providers].map(located),
    authority: { maxDepth: fields.maxSubagentDepth ?? undefined, allowedAgents: fields.allowedAgents },
  };
}

function whyUnlaunchable(fields: AgentFields, { tools = [] }: ToolLimits): string | undefined {
  if (fields.disabled) return 'It is disabled. Remove "disabled" from its file or its override.';
  if (asksForAcceptance(fields.acceptance))
    return 'It needs "acceptance", which Pi Lanes does not have. Remove that field, and give its children a gate.';

  if (/PreToolUse/i.test(JSON.stringify(fields.hooks ?? "")))
    return 'It checks its tool calls with a "PreToolUse" hook, which Pi Lanes does not run. Remove the hook, and deny the tools that it checks.';

  const { subagent, ...companions } = delegationTools;
  const stray = Object.values(companions).find((tool) => tools.includes(tool) && !tools.includes(subagent));
  if (stray)
    return `Its tools have "${stray}" without "${subagent}". Add "${subagent}" to let it delegate, or remove "${stray}".`;

  const unsupported = unsupportedFields.find((field) => fields[field]);
  return (
    unsupported &&
    `It needs "${unsupported}", which Pi Lanes does not have. Remove that field to run it here.`
  );
}
