import { basename } from "node:path";
import { messageOf } from "../../base/errors.ts";
import { readTextFile } from "../../platform/text-file.ts";
import type { Settings } from "../settings.ts";
import { type Agent, agentFieldNames, agentName, defineAgent } from "./definition.ts";
import { isMarkdown } from "./file-names.ts";
import { guessField, parseFrontmatter, respellKeys, withLine } from "./frontmatter.ts";

export type AgentFile =
  /** A broken file is an agent that cannot be launched, so that no other agent of its name runs in its place. */
  | { type: "agent"; agent: Agent; problem?: string }
  /** A file that is no agent. If it has the name of an agent, `reason` tells the user what to fix. */
  | { type: "other"; file: string; name: string; reason: string };

/** Reads one file. A broken file returns two entries, because its agent's name is uncertain. */
export async function readAgentFile(
  file: string,
  source: Agent["source"],
  settings: Settings,
): Promise<AgentFile[]> {
  if (!isMarkdown(file)) return [await misnamedFile(file)];

  let name = agentName(file);
  let text = "";

  try {
    text = await readTextFile(file);
    name = agentName(file, { name: guessField(text, "name")[0] });
    const parsed = parseFrontmatter(text, agentFieldNames);
    if (!parsed) {
      const reason = 'does not start with frontmatter. Put its fields at the top, between two "---" lines';
      return [{ type: "other", file, name: basename(file), reason }];
    }

    name = agentName(file, parsed.fields);
    const overrides = [
      ...(source === "packaged" && settings.subagents.disableThinking ? [{ thinking: undefined }] : []),
      ...settings.agentOverrides.map((byName) => respellKeys(byName[name] ?? {}, agentFieldNames)),
    ];
    const layers = [parsed.fields, ...overrides];
    const agent = defineAgent(file, source, { defaults: settings.agentDefaults, layers, body: parsed.body });

    const isDisabled = Object.assign({}, ...layers).disabled;
    const problem = "problem" in agent.launch && !isDisabled ? agent.launch.problem : undefined;
    return [{ type: "agent", agent, problem }];
  } catch (error) {
    const isOverridden = settings.agentOverrides.some((byName) => byName[name]);
    const problem = `Its file${isOverridden ? ", or its override in settings.json," : ""} needs fixing: ${withLine(messageOf(error), text)}`;
    const aliases = guessField(text, "alias(?:es)?");
    const agent = { name, description: "", aliases, source, file, launch: { problem } };
    return [
      { type: "agent", agent, problem },
      // The name above may be a wrong guess, so the name of the file counts too.
      { type: "other", file, name: basename(file), reason: 'is broken. "pi-lanes agents" shows what to fix' },
    ];
  }
}

async function misnamedFile(file: string): Promise<AgentFile> {
  // If the file cannot be read, its file name is used as its name.
  const text = await readTextFile(file).catch(() => "");
  const [name = basename(file)] = text.startsWith("---") ? guessField(text, "name") : [];
  const reason = 'is not read, because its name does not end in ".md". Rename it';
  return { type: "other", file, name, reason };
}
