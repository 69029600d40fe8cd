import * as z from "zod";
import { bareName, isKnownTool, toolName, wholeTool } from "./tool-names.ts";

// Reads the permission formats of pi-subagents, pi-permission-system, OpenCode and Claude Code. A rule that is unclear
// becomes a wider denial or an error. It is never dropped.

export interface Rule {
  /** A name or a pattern. `*` stands for the tools that no later rule allows. */
  tool: string;
  isAllowed: boolean;
}

/** Skills are not a tool in pi, but these formats give them rules as if they were one. */
export const skillRule = "skill";

const allowing = /^(allow|true)$/i;
/** A child cannot ask for permission, so "ask" denies the tool. */
const denying = /^(ask|deny|denied|false|no|off|never|none|block|blocked|disabled)$/i;

/** Keys whose rule is for every tool that has no rule of its own. */
const fallbackKeys = ["defaultpolicy", "default", "all"];
/** Keys that limit where all tools can reach. Denying a tool of that name would limit nothing. */
const reachKeys = ["externaldirectory", "path", "paths", "special", "network", "filesystem", "files"];

class UnclearRule extends Error {
  readonly path: string[];

  constructor(path: string[], message: string) {
    super(message);
    this.path = path;
  }
}

/** Parses the value of `permission` into rules, in the order in which they apply. */
export const permissionRules = z.unknown().transform((value, context): Rule[] => {
  try {
    return value === undefined || value === null ? [] : rulesForAllTools(value, []);
  } catch (error) {
    if (!(error instanceof UnclearRule)) throw error;
    context.addIssue({ code: "custom", path: error.path, message: error.message });
    return z.NEVER;
  }
});

function rulesForAllTools(value: unknown, path: string[]): Rule[] {
  if (!isMap(value)) return [{ tool: "*", isAllowed: readAction(value, path) }];

  const entries = Object.entries(value);
  const isFallback = ([key]: [string, unknown]): boolean => fallbackKeys.includes(bareName(key));
  // The other rules are exceptions to a fallback, wherever it is written.
  return [...entries.filter(isFallback), ...entries.filter((entry) => !isFallback(entry))].flatMap(
    ([key, inner]) => rulesForKey(key, inner, [...path, key]),
  );
}

function rulesForKey(key: string, value: unknown, path: string[]): Rule[] {
  const name = bareName(wholeTool(key));

  if (name === "defaultpolicy" && isMap(value)) {
    const { tools = "allow", ...others } = value;
    return [...rulesForAllTools(tools, [...path, "tools"]), ...rulesForAllTools(others, path)];
  }
  if (fallbackKeys.includes(name) || name === "tools") return rulesForAllTools(value, path);
  if (name === "allow") return [{ tool: "*", isAllowed: false }, ...rulesForList(value, true, path)];
  if (name === "deny" || name === "ask") return rulesForList(value, false, path);
  // This rule is about repeated calls, which `noProgressLimit` handles. It grants and denies no tool.
  if (name === "doomloop") return [];

  if (reachKeys.includes(name)) {
    if (allowsEverything(value)) return [];
    throw new UnclearRule(
      path,
      "Pi Lanes can deny whole tools, but cannot limit where they reach. Remove this rule, and deny the tools instead",
    );
  }
  return [ruleForTool(key, value, path)];
}

function rulesForList(value: unknown, isAllowed: boolean, path: string[]): Rule[] {
  const names = z.array(z.string()).safeParse(value);
  if (!names.success) throw new UnclearRule(path, "must be a list of tools, such as [read, grep]");
  return names.data.flatMap((name) => rulesForKey(name, isAllowed, path));
}

/** Reads the rule for one tool. pi cannot allow or deny a part of a tool, so a rule on a part denies all of it. */
function ruleForTool(key: string, value: unknown, path: string[]): Rule {
  const tool = /^skills?$/i.test(wholeTool(key)) ? skillRule : wholeTool(key);
  if (!/^[\w*-]+$/.test(tool))
    throw new UnclearRule(path, `"${key}" is not the name of a tool. Give each tool a rule of its own`);

  const isWhole = wholeTool(key) === toolName(key.replace(/\(\*\)$/, ""));
  if (!isKnownTool(tool) && tool !== skillRule)
    return { tool, isAllowed: readAction(value, path) && isWhole };

  const coversAll = !isMap(value) || "*" in value;
  return { tool, isAllowed: isWhole && coversAll && allowsEverything(value) };
}

function readAction(value: unknown, path: string[]): boolean {
  const word = typeof value === "object" ? "" : String(value).trim();
  if (allowing.test(word)) return true;
  if (denying.test(word)) return false;
  throw new UnclearRule(
    path,
    'Pi Lanes does not understand this rule. Give each tool "allow", "ask" or "deny", as in "write: deny"',
  );
}

function allowsEverything(value: unknown): boolean {
  if (isMap(value)) return Object.values(value).every(allowsEverything);
  return !Array.isArray(value) && allowing.test(String(value).trim());
}

function isMap(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}
