import type { Gate, JsonSchema, ToolBudget } from "../../api/params.ts";

/** What an agent's file says about how its pi starts. A child keeps this, whatever the file says later. */
export interface AgentProfile {
  name: string;
  systemPrompt: { mode: "replace" | "append"; text: string };
  tools?: string[];
  excludeTools: string[];
  thinking?: string;
  inheritProjectContext: boolean;
  inheritGlobalContext: boolean;
  inheritSkills: boolean;
  skillPaths: string[];
  /** If this is set, pi loads only these extensions, and none that it finds by itself. */
  extensions?: string[];
  extraExtensions: string[];
  /** Limits the runs that the agent starts. */
  authority?: { maxDepth?: number; allowedAgents?: string[]; forbidsGates?: boolean };
}

/** The options of a child that an agent's file can set, and that a script's params can override. */
export interface ChildOptions {
  skills?: string[];
  timeoutMs?: number;
  toolBudget?: ToolBudget;
  toolTimeoutMs?: number;
  outputSchema?: JsonSchema;
  gate?: Gate;
  interactive: boolean;
}
