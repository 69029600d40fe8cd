import { globSync } from "node:fs";
import { readdir, realpath } from "node:fs/promises";
import { homedir } from "node:os";
import { join } from "node:path";
import { suggest } from "../../checks/nearest.ts";
import { readTextFile } from "../../checks/text-file.ts";
import type { AgentSummary, Library } from "../../protocol/api.ts";
import { hasCode, LanesError, messageOf } from "../../protocol/errors.ts";
import { isWithin } from "../../protocol/project.ts";
import type { Runtime } from "../../protocol/runtime.ts";
import { forEachFile } from "../disk.ts";
import { type Agent, agentFieldNames, agentName, defineAgent, type LaunchableAgent } from "./definition.ts";
import { parseFrontmatter, withLine } from "./frontmatter.ts";
import { projectFolders, type Scope, type Settings } from "./settings.ts";

/** An agent's own extensions can add providers, which pi does not list without them. */
export function mayBringModels({ profile }: LaunchableAgent): boolean {
  return Boolean(profile.extensions?.length || profile.extraExtensions.length);
}

const untrusted = {
  problem: 'The project is not trusted. Trust it with /trust in pi, or run with "--approve".',
};

/** What may lie among agent files: skills, an editor's droppings, and the chains that pi-subagents once ran. */
const notAgents = /^(skills|node_modules|SKILL\.md|\..*|.*\.chain\.md)$/;

/** The agents as their files stand now. */
export class Catalog {
  /** Files and folders that need mending, whether or not another agent has their name. */
  readonly problems: Library["problems"] = [];
  private readonly agents = new Map<string, Agent>();
  private readonly excluded: string[];

  private constructor(excluded: string[]) {
    this.excluded = excluded;
  }

  /** Later sources win by name, but an untrusted project's agents displace nothing. */
  static async load(runtime: Runtime, scope: Scope, settings: Settings): Promise<Catalog> {
    const { user, project, excluded } = settings.agentFolders;
    const scanned = (patterns: string[]): string[] => patterns.flatMap((pattern) => globSync(pattern).sort());
    const sources: [Agent["source"], string[]][] = [
      ["packaged", settings.subagents.disableBuiltins ? [] : [join(runtime.folder, "resources", "agents")]],
      ["user", [...scanned(user), join(scope.agentDirectory, "agents"), join(homedir(), ".agents")]],
      [
        "project",
        [
          ...scanned(project),
          ...projectFolders(scope).flatMap((folder) => [
            join(folder, ".agents"),
            join(folder, ".pi", "agents"),
          ]),
        ],
      ],
    ];
    const passedOver = await Promise.all(excluded.map((folder) => realpath(folder).catch(() => folder)));
    const catalog = new Catalog(passedOver);

    const listed = await Promise.all(
      sources.flatMap(([source, folders]) =>
        folders.map(async (folder) => (await catalog.filesIn(folder)).map((file) => ({ file, source }))),
      ),
    );
    const agents = await forEachFile(listed.flat(), ({ file, source }) =>
      catalog.read(file, source, settings),
    );
    for (const agent of agents) catalog.add(agent, scope);
    catalog.problems.sort((a, b) => a.file.localeCompare(b.file));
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
    const agent = this.agents.get(name) ?? this.byAlias(name);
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

  private add(agent: Agent | undefined, { trusted }: Scope): void {
    if (!agent) return;
    if (agent.source !== "project" || trusted) this.agents.set(agent.name, agent);
    else if (!this.agents.has(agent.name)) this.agents.set(agent.name, { ...agent, launch: untrusted });
  }

  /** A person's own agent takes an alias over from a packaged one. */
  private byAlias(alias: string): Agent | undefined {
    const bearers = [...this.agents.values()].filter(({ aliases }) => aliases.includes(alias));
    const [own, other] = bearers.filter(
      ({ source, launch }) => source !== "packaged" && launch !== untrusted,
    );
    if (!own || !other) return own ?? bearers[0];

    throw new LanesError(
      "refused",
      `"${alias}" is an alias of both "${own.name}" (${own.file}) and "${other.name}" (${other.file}). Use the name of one.`,
    );
  }

  /** Follows links, but enters no folder twice. */
  private async filesIn(folder: string, entered = new Set<string>()): Promise<string[]> {
    const files: string[] = [];

    try {
      const real = await realpath(folder);
      if (entered.has(real) || this.excluded.some((each) => isWithin(each, real))) return [];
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
      const parsed = parseFrontmatter(text, agentFieldNames);
      if (!parsed) return undefined;

      name = agentName(file, parsed.fields);
      const fields = Object.assign(
        { ...settings.agentDefaults },
        parsed.fields,
        source === "packaged" && settings.subagents.disableThinking && { thinking: undefined },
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
