import { delegationTools } from "../../api/child-tools.ts";

export const readingTools = ["read", "grep", "find", "ls", "show_diff"];
const builtInTools = [...readingTools, "bash", "powershell", "edit", "write"];

/** Other names for exactly one of pi's tools. */
const foreignNames = new Map([
  ["Glob", "find"],
  ["MultiEdit", "edit"],
  ["watchdog_diff", "show_diff"],
]);

const delegating = [delegationTools.subagent, delegationTools.spawnSub];

/** The tools that do in pi what a tool of another coding agent does. These names only ever deny, and never grant. */
const counterparts = new Map([
  ["shell", ["bash", "powershell"]],
  ["runshellcommand", ["bash", "powershell"]],
  ["patch", ["edit", "write"]],
  ["applypatch", ["edit", "write"]],
  ["multiedit", ["edit"]],
  ["editfile", ["edit"]],
  ["replace", ["edit"]],
  ["writefile", ["write"]],
  ["readfile", ["read"]],
  ["glob", ["find"]],
  ["list", ["ls"]],
  ["task", delegating],
  ["agent", delegating],
  ["webfetch", ["fetch_content"]],
  ["websearch", ["web_search"]],
  ["mcp", ["mcp__*"]],
  ["all", ["*"]],
]);

/** Removes what differs between spellings of a name: case, spaces, `-` and `_`. */
export function bareName(name: string): string {
  return name.toLowerCase().replace(/[-_ ]/g, "");
}

/** Returns pi's name for a tool. Other coding agents capitalise these names. An extension's tool keeps its name. */
export function toolName(written: string): string {
  const [, server, tool = "*"] = /^mcp:([^/]+)(?:\/(.+))?$/.exec(written) ?? [];
  if (server) return `mcp__${server}__${tool}`.replace(/[^\w*]/g, "_");

  const name = foreignNames.get(written) ?? written.toLowerCase();
  return builtInTools.includes(name) ? name : written;
}

/** Returns the tool that a rule such as `Bash(rm:*)` or `read:/etc/*` is about. */
export function wholeTool(written: string): string {
  return toolName(written.startsWith("mcp:") ? written : written.replace(/[(:].*/s, "").trim());
}

export function isKnownTool(name: string): boolean {
  return builtInTools.includes(name) || delegating.includes(name) || counterparts.has(bareName(name));
}

/** Returns the other pi tools that are denied when this name is denied. */
export function alsoDeniedBy(name: string): string[] {
  if (name.startsWith("mcp__")) {
    const spelled = name.replace(/[^\w*]/g, "_");
    const isWholeServer = !/__|\*/.test(spelled.slice("mcp__".length));
    return [isWholeServer ? `${spelled}__*` : spelled];
  }

  // OpenCode writes all the tools of an MCP server as `server_*`.
  if (name.endsWith("_*")) return [toolName(`mcp:${name.slice(0, -2)}`)];
  return counterparts.get(bareName(name)) ?? [];
}

/** Matches a pattern in which `*` stands for any characters. A regular expression could take hours on bad input. */
export function matchesTool(pattern: string, name: string): boolean {
  const [start = "", ...parts] = pattern.split("*");
  const end = parts.pop();
  if (end === undefined) return name === pattern;

  let matched = start.length;
  for (const part of parts) {
    const found = name.indexOf(part, matched);
    if (found < 0) return false;
    matched = found + part.length;
  }
  return name.startsWith(start) && name.slice(matched).endsWith(end);
}
