import * as z from "zod";
import { nameList } from "../../api/params.ts";
import { flagField } from "./frontmatter.ts";
import { permissionRules, type Rule, skillRule } from "./permissions.ts";
import type { AgentProfile } from "./profile.ts";
import { alsoDeniedBy, matchesTool, readingTools, toolName, wholeTool } from "./tool-names.ts";

// Decides which tools an agent has, from its file, the default settings and the overrides.

const allowList = nameList.refine(
  (names) => !names.some((name) => /^[-+]/.test(name)),
  "must name every tool, with no + or -. Use excludeTools to drop one",
);

/** A name that matches no tool would deny nothing, so spaces and semicolons separate names too. */
const denyList = nameList
  .transform((items) => items.join().match(/[^\s,;(]+(\s*\([^()]*\))?/g) ?? [])
  .transform((names) => names.map(wholeTool))
  .refine(
    (names) => names.every((name) => /^[\w*][\w*.-]*$/.test(name)),
    "must be names of tools with commas between them",
  )
  .optional();

const denyLists = {
  excludeTools: denyList,
  excludedTools: denyList,
  disallowedTools: denyList,
  disallowed_tools: denyList,
  denyTools: denyList,
  deniedTools: denyList,
  disabledTools: denyList,
  blockedTools: denyList,
  forbiddenTools: denyList,
};

/** `{ write: false }` is a set of rules. It does not affect the tools that it leaves out. */
const switches = z.record(z.string(), z.boolean()).transform((map): unknown => map);

const permissionModes = ["plan", "dontask", "default", "manual", "acceptedits", "auto", "bypasspermissions"];

export const toolFields = z.object({
  tools: z
    .union(
      [allowList, switches.pipe(permissionRules).transform((rules) => ({ rules }))],
      "must be a list of names, with no + or -",
    )
    .optional(),
  allowedTools: allowList.optional(),
  allowTools: allowList.optional(),
  includeTools: allowList.optional(),
  ...denyLists,
  readonly: flagField,
  permissionMode: z
    .string()
    .toLowerCase()
    .pipe(z.enum(permissionModes, 'is not a mode that Pi Lanes knows. Use "plan", or list the tools instead'))
    .nullish(),
  permission: permissionRules.optional(),
  permissions: permissionRules.optional(),
});
type ToolFields = z.infer<typeof toolFields>;

export interface ToolLimits extends Pick<AgentProfile, "tools" | "excludeTools"> {
  /** The extensions that the list of tools names by their paths. */
  providers: string[];
  mayUseSkills: boolean;
}

/** The combined result of permission rules. `only` is undefined unless a rule denies all other tools. */
interface Policy {
  only?: string[];
  denied: string[];
}

/** Combines all restrictions. `own` holds the fields of the agent's file, and then those of each override. */
export function toolLimits(defaults: ToolFields, own: ToolFields[]): ToolLimits {
  const fields: ToolFields = Object.assign({}, ...own);
  const ruleSets = [rulesIn(defaults), ...own.map(rulesIn).map(withWriteUnderEdit)];
  const { only, denied } = ruleSets.reduce(applyRules, { denied: [] });

  const lists = own.map(allowListsIn).findLast((each) => each.length > 0) ?? [];
  const limits = [
    ...lists
      .filter((list) => !/^(inherit|all)$/i.test(list[0] ?? ""))
      .map((list) => list.filter((name) => !isPath(name)).map(toolName)),
    ...(only ? [only.filter((tool) => tool !== skillRule)] : []),
  ];
  const isReadOnly =
    fields.readonly ||
    fields.permissionMode === "plan" ||
    (fields.permissionMode === "dontask" && limits.length === 0);
  if (isReadOnly) limits.unshift(readingTools);

  const excluded = [
    ...(Object.keys(denyLists) as (keyof typeof denyLists)[])
      .flatMap((field) => fields[field] ?? [])
      .flatMap((tool) => [tool, ...alsoDeniedBy(tool)]),
    ...denied.filter((tool) => tool !== skillRule),
    // A child with skills is given `read` unless that is excluded by name.
    ...(only && !isAmong(only, "read") ? ["read"] : []),
  ];

  return {
    tools: limits.length > 0 ? limits.reduce(intersect) : undefined,
    excludeTools: [...new Set(excluded)],
    providers: lists.flat().filter(isPath),
    mayUseSkills: !denied.includes(skillRule),
  };
}

function allowListsIn({ tools, allowedTools, allowTools, includeTools }: ToolFields): string[][] {
  return [tools, allowedTools, allowTools, includeTools].filter((list) => Array.isArray(list));
}

function rulesIn({ tools, permission = [], permissions = [] }: ToolFields): Rule[] {
  return [...(tools && "rules" in tools ? tools.rules : []), ...permission, ...permissions];
}

/** Denies `write` along with `edit`. In OpenCode and Claude Code, `edit` covers every way to change a file. */
function withWriteUnderEdit(rules: Rule[]): Rule[] {
  const deniesEdit = rules.some(({ tool, isAllowed }) => tool === "edit" && !isAllowed);
  const namesWrite = rules.some(({ tool }) => tool === "write");
  return deniesEdit && !namesWrite ? [...rules, { tool: "write", isAllowed: false }] : rules;
}

/** Adds a set of rules. Within a set, a denial wins. A later set lifts a denial only by naming the tool. */
function applyRules(earlier: Policy, rules: Rule[]): Policy {
  // Some formats let the last matching rule win, so a denial of "*" cancels what was allowed above it.
  const catchAll = rules.findLastIndex(({ tool, isAllowed }) => tool === "*" && !isAllowed);
  const named = (some: Rule[], wanted: boolean): string[] =>
    some.filter(({ tool, isAllowed }) => tool !== "*" && isAllowed === wanted).map(({ tool }) => tool);

  const allowed = named(rules.slice(catchAll + 1), true);
  const isNotAllowed = (tool: string): boolean => !allowed.includes(tool);
  const denied = named(rules, false).flatMap((tool) => [tool, ...alsoDeniedBy(tool).filter(isNotAllowed)]);

  return {
    only: catchAll >= 0 ? allowed : earlier.only && [...earlier.only, ...allowed],
    denied: [...earlier.denied.filter(isNotAllowed), ...denied],
  };
}

function intersect(first: string[], second: string[]): string[] {
  const both = [
    ...first.filter((tool) => isAmong(second, tool)),
    ...second.filter((tool) => isAmong(first, tool)),
  ];
  return [...new Set(both)];
}

function isAmong(patterns: string[], tool: string): boolean {
  return patterns.some((pattern) => matchesTool(pattern, tool));
}

function isPath(name: string): boolean {
  return !/^mcp:|\(/.test(name) && /\/|\.[cm]?[jt]s$/.test(name);
}
