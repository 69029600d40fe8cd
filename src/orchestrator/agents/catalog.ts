import { readdir, realpath } from "node:fs/promises";
import { join } from "node:path";
import { suggest } from "../../checks/nearest.ts";
import { readTextFile } from "../../checks/text-file.ts";
import type { AgentSummary, Library } from "../../protocol/api.ts";
import { hasCode, LanesError, messageOf } from "../../protocol/errors.ts";
import type { Runtime } from "../../protocol/runtime.ts";
import { type Agent, agentName, defineAgent, type LaunchableAgent } from "./definition.ts";
import { parseFrontmatter, withLine } from "./frontmatter.ts";
import type { Scope, Settings } from "./settings.ts";

/** An agent's own extensions can add providers, which pi does not list without them. */
export function mayBringModels({ profile }: LaunchableAgent): boolean {
  return Boolean(profile.extensions?.length || profile.extraExtensions.length);
}

const untrusted = 'The project is not trusted. Trust it with /trust in pi, or run with "--approve".';

/** What may lie among agent files: skills, an editor's droppings, and the chains that pi-subagents once ran. */
const notAgents = /^(skills|node_modules|SKILL\.md|\..*|.*\.chain\.md)$/;

/** The agents as their files stand now. */
export class Catalog {
  /** Files and folders that need mending, whether or not another agent has their name. */
  readonly problems: Library["problems"] = [];
  private readonly agents = new Map<string, Agent>();

  /** Later sources win by name, but an untrusted project's agents displace nothing. */
  static async load(runtime: Runtime, scope: Scope, settings: Settings): Promise<Catalog> {
    const sources = [
      ["packaged", join(runtime.folder, "resources", "agents")],
      ["user", join(scope.agentDirectory, "agents")],
      ["project", join(scope.root, ".agents")],
      ["project", join(scope.root, ".pi", "agents")],
    ] as const;
    const catalog = new Catalog();

    for (const [source, folder] of sources) {
      for (const file of await catalog.filesIn(folder)) {
        const agent = await catalog.read(file, source, settings);
        if (!agent) continue;

        if (source !== "project" || scope.trusted) catalog.agents.set(agent.name, agent);
        else if (!catalog.agents.has(agent.name))
          catalog.agents.set(agent.name, { ...agent, launch: { problem: untrusted } });
      }
    }
    return catalog;
  }

  summaries(): AgentSummary[] {
    return [...this.agents.values()].map(({ launch, ...agent }) => ({
      ...agent,
      ...("problem" in launch ? launch : { tools: launch.profile.tools, model: launch.model }),
    }));
  }

  /** By its name, else by an alias. Throws if there is no such agent, or it cannot be launched. */
  resolve(name: string): LaunchableAgent {
    const agent =
      this.agents.get(name) ?? [...this.agents.values()].findLast(({ aliases }) => aliases.includes(name));
    if (!agent)
      throw new LanesError(
        "unknown_agent",
        `There is no agent "${name}". ${suggest(name, this.agents.keys())}`,
      );

    if ("problem" in agent.launch) {
      throw new LanesError(
        "refused",
        `Cannot launch the agent "${name}" (${agent.file}). ${agent.launch.problem}`,
      );
    }
    return agent.launch;
  }

  /** Follows links, but enters no folder twice. */
  private async filesIn(folder: string, entered = new Set<string>()): Promise<string[]> {
    const files: string[] = [];

    try {
      const real = await realpath(folder);
      if (entered.has(real)) return [];
      entered.add(real);

      for (const entry of await readdir(folder, { withFileTypes: true })) {
        const path = join(folder, entry.name);
        if (notAgents.test(entry.name)) continue;
        if (entry.name.endsWith(".md") && !entry.isDirectory()) files.push(path);
        else if (!entry.isFile()) files.push(...(await this.filesIn(path, entered)));
      }
    } catch (error) {
      if (!hasCode(error, "ENOENT", "ENOTDIR"))
        this.problems.push({ file: folder, message: messageOf(error) });
    }
    return files.sort();
  }

  /** A broken file keeps its name, so that a laxer agent of that name does not run in its place. */
  private async read(file: string, source: Agent["source"], settings: Settings): Promise<Agent | undefined> {
    let name = agentName(file);
    let text = "";

    try {
      text = await readTextFile(file);
      name = /^name:[ \t]*["']?([\w.-]+)["']?[ \t]*$/m.exec(text)?.[1] ?? name;
      const parsed = parseFrontmatter(text);
      if (!parsed) return undefined;

      name = agentName(file, parsed.fields);
      const fields = Object.assign(
        { ...settings.agentDefaults },
        parsed.fields,
        ...settings.agentOverrides.map((overrides) => overrides[name]),
      );
      const agent = defineAgent(file, source, { ...parsed, fields });
      if ("problem" in agent.launch && !fields.disabled)
        this.problems.push({ file, message: agent.launch.problem });
      return agent;
    } catch (error) {
      const isOverridden = settings.agentOverrides.some((overrides) => overrides[name]);
      const problem = `Its file${isOverridden ? ", or its override in settings.json," : ""} needs mending: ${withLine(messageOf(error), text)}`;
      this.problems.push({ file, message: problem });
      return { name, description: "", aliases: [], source, file, launch: { problem } };
    }
  }
}
