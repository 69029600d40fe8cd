import * as z from "zod";
import { nameList } from "../../protocol/params.ts";
import type { AgentProfile } from "../store/plans.ts";
import { flagField } from "./frontmatter.ts";

// Which tools an agent has, from the many ways in which files written for one tool or another say so.

const permissions = z
  .record(z.string(), z.unknown(), 'must give each tool "allow", "ask" or "deny"')
  .nullish();
const toolList = nameList.refine(
  (names) => !names.some((name) => /^[-+]/.test(name)),
  "must name every tool, with no + or -. Use excludeTools to drop one",
);

/** Also as `{ write: false }`, which says nothing of the tools that it leaves out. */
const switches = z.record(z.string(), z.boolean());

export const toolFields = z.object({
  tools: z.union([toolList, switches], "must be a list of names, with no + or -").optional(),
  allowedTools: toolList.optional(),
  excludeTools: nameList.optional(),
  disallowed_tools: nameList.optional(),
  disallowedTools: nameList.optional(),
  readonly: flagField,
  permission: permissions,
  permissions,
  /** From settings. The agent's own rules stand over these. */
  defaultPermissions: permissions,
});

export const readingTools = ["read", "grep", "find", "ls", "show_diff"];
const builtInTools = [...readingTools, "bash", "powershell", "edit", "write"];
const foreignNames = new Map([
  ["Glob", "find"],
  ["MultiEdit", "edit"],
  ["watchdog_diff", "show_diff"],
]);

/** `providers` are the extensions that the list of tools names by their paths. */
export function toolLimits(
  fields: z.infer<typeof toolFields>,
): Pick<AgentProfile, "tools" | "excludeTools"> & { providers: string[] } {
  const named = Array.isArray(fields.tools) ? fields.tools : fields.allowedTools;
  const written = /^(inherit|all)$/i.test(named?.[0] ?? "") ? undefined : named;
  const isPath = (name: string): boolean => !/^mcp:|\(/.test(name) && /\/|\.[cm]?[jt]s$/.test(name);
  const listed = written?.filter((name) => !isPath(name)).map(toolName);

  // There is nobody to ask, so a tool that needs asking is denied.
  const rules = {
    ...fields.defaultPermissions,
    ...(Array.isArray(fields.tools) ? {} : fields.tools),
    ...fields.permission,
    ...fields.permissions,
  };
  const ruledOut = Object.keys(rules).filter((name) => rules[name] !== "allow" && rules[name] !== true);
  const denied = [fields.excludeTools, fields.disallowed_tools, fields.disallowedTools, ruledOut].flatMap(
    (each) => each ?? [],
  );

  return {
    tools: fields.readonly ? readingTools.filter((tool) => listed?.includes(tool) ?? true) : listed,
    // pi cannot deny a part of a tool, as in `Bash(rm:*)`, so it denies all of it.
    excludeTools: denied.map((tool) => toolName(tool.replace(/\(.*/, ""))),
    providers: written?.filter(isPath) ?? [],
  };
}

/** Files written for other tools capitalise pi's own tools. An extension's tool keeps its spelling. */
function toolName(written: string): string {
  const [, server, tool = "*"] = /^mcp:([^/]+)(?:\/(.+))?$/.exec(written) ?? [];
  if (server) return `mcp__${server}__${tool}`.replace(/[^\w*]/g, "_");

  const name = foreignNames.get(written) ?? written.toLowerCase();
  return builtInTools.includes(name) ? name : written;
}
