import { readdir } from "node:fs/promises";
import { join, sep } from "node:path";
import { suggest } from "../../checks/nearest.ts";
import { readTextFile } from "../../checks/text-file.ts";
import type { AgentSummary } from "../../protocol/api.ts";
import { ifMissing, LanesError, messageOf } from "../../protocol/errors.ts";
import type { Runtime } from "../../protocol/runtime.ts";
import { type Agent, agentName, defineAgent } from "./definition.ts";
import { parseFrontmatter } from "./frontmatter.ts";
import type { Scope, Settings } from "./settings.ts";

export type LaunchableAgent = Exclude<Agent["launch"], { problem: string }>;

/** An agent's own extensions can add providers, which pi does not list without them. */
export function mayBringModels({ profile }: LaunchableAgent): boolean {
  return Boolean(profile.extensions?.length);
}

const untrusted = 'The project is not trusted. Trust it with /trust in pi, or run with "--approve".';

/** The agents as their files stand now. */
export class Catalog {
  private readonly agents: Map<string, Agent>;

  private constructor(agents: Map<string, Agent>) {
    this.agents = agents;
  }

  /** Later sources win by name, but an untrusted project's agents displace nothing. */
  static async load(runtime: Runtime, scope: Scope, settings: Settings): Promise<Catalog> {
    const sources = [
      ["packaged", join(runtime.folder, "resources", "agents")],
      ["user", join(scope.agentDirectory, "agents")],
      ["project", join(scope.root, ".agents")],
      ["project", join(scope.root, ".pi", "agents")],
    ] as const;
    const agents = new Map<string, Agent>();

    for (const [source, folder] of sources) {
      for (const file of await agentFiles(folder)) {
        const agent = await readAgent(file, source, settings);
        if (!agent) continue;

        if (source !== "project" || scope.trusted) agents.set(agent.name, agent);
        else if (!agents.has(agent.name))
          agents.set(agent.name, { ...agent, launch: { problem: untrusted } });
      }
    }
    return new Catalog(agents);
  }

  summaries(): AgentSummary[] {
    return [...this.agents.values()].map(({ name, description, source, launch }) => ({
      name,
      description,
      source,
      ...("problem" in launch ? launch : { tools: launch.profile.tools }),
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
}

async function agentFiles(folder: string): Promise<string[]> {
  const paths = (await readdir(folder, { recursive: true }).catch(ifMissing)) ?? [];
  return paths
    .filter((path) => path.endsWith(".md") && !path.endsWith(".chain.md") && !path.startsWith(`skills${sep}`))
    .sort()
    .map((path) => join(folder, path));
}

/** A broken file keeps its name, so that a laxer agent of that name does not run in its place. */
async function readAgent(
  file: string,
  source: Agent["source"],
  settings: Settings,
): Promise<Agent | undefined> {
  let name = agentName(file);

  try {
    const parsed = parseFrontmatter(await readTextFile(file));
    if (!parsed) return undefined;

    name = agentName(file, parsed.fields);
    const fields = Object.assign(
      parsed.fields,
      ...settings.agentOverrides.map((overrides) => overrides[name]),
    );
    return defineAgent(file, source, { ...parsed, fields });
  } catch (error) {
    const isOverridden = settings.agentOverrides.some((overrides) => overrides[name]);
    const problem = `Its file${isOverridden ? ", or its override in settings.json," : ""} needs mending: ${messageOf(error)}`;
    return { name, description: "", aliases: [], source, file, launch: { problem } };
  }
}
