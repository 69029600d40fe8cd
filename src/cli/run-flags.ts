import { resolve } from "node:path";
import { type Command, InvalidArgumentError, Option } from "commander";
import type { StartRequest } from "../api/methods.ts";
import { backendChoice, runOptions, scriptArgs } from "../api/params.ts";
import { describeIssues, LanesError, messageOf } from "../base/errors.ts";
import { findCallerPane } from "../client/caller-pane.ts";
import { readTextFile } from "../platform/text-file.ts";
import { canAsk } from "./ask.ts";
import type { Invocation } from "./invocation.ts";

/** The other flags hold the run options of the same names. */
export interface RunFlags extends Record<string, unknown> {
  agent?: string;
  task?: string;
  taskFile?: string;
  args?: string;
  argsFile?: string;
  mission?: string | false;
  subagent?: string;
  fresh?: boolean;
  fork?: boolean;
  approve?: boolean;
  detach?: boolean;
  bg?: boolean;
}

export function wholeNumber(text: string): number {
  if (!/^[1-9]\d*$/.test(text)) throw new InvalidArgumentError("It must be a whole number from 1.");
  return Number(text);
}

function amount(text: string): number {
  if (!/^\$?(\d+\.?\d*|\.\d+)$/.test(text))
    throw new InvalidArgumentError("It must be a number of dollars, such as 5 or 0.50.");
  return Number(text.replace("$", ""));
}

function tokenCount(text: string): number {
  if (!/^\d{1,15}$/.test(text)) throw new InvalidArgumentError("It must be a whole number, such as 2000000.");
  return Number(text);
}

export function withLimitFlags(command: Command): Command {
  return command
    .option(
      "--max-cost <usd>",
      "pause the run when it has cost this much (default: 50; 0 for no limit)",
      amount,
    )
    .option("--max-tokens <n>", "pause the run when it has used this many tokens", tokenCount);
}

function json(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch (error) {
    throw new InvalidArgumentError(`It must be JSON: ${messageOf(error)}`);
  }
}

export function withTrustFlags(command: Command): Command {
  return command
    .option("--approve", "trust the project's pi settings, extensions and agents for this command only")
    .option("--no-approve", "do not load the project's pi settings, extensions and agents");
}

export function withRunFlags(command: Command): Command {
  return withLimitFlags(withTrustFlags(command))
    .option("--unattended", "never wait for the user: answer questions, and fail on any other pause")
    .addOption(new Option("--args <json>", "the script's args, as a JSON object").conflicts("argsFile"))
    .option("--args-file <file>", "read the args from a file")
    .addOption(new Option("--backend <name>", "where children run").choices(backendChoice.options))
    .option("--worktree", "give each child its own git worktree")
    .option("--base-ref <ref>", "the branch or tag that worktrees start from (default: HEAD)")
    .option("--snapshot", "start worktrees from the uncommitted state")
    .option("--model <model>", "the children's model, with an optional :thinking suffix")
    .option("--gate <command>", "a command that must pass after each child has answered")
    .option("--timeout-ms <n>", "end the run after this much working time", wholeNumber)
    .option("--tool-budget <json>", `limit each child's tool calls, such as '{"soft":40,"hard":60}'`, json)
    .option("--usage-budget <json>", `limit the run's spending, such as '{"costUsd":{"hard":5}}'`, json)
    .option("--concurrency <n>", "how many children run at once (default: 8)", wholeNumber)
    .option("--max-children <n>", "how many children the run may start (default: 64)", wholeNumber)
    .option("--mission <title>", "the title of the run's new mission")
    .option("--no-mission", "run without a mission, and so without shared state")
    .option("--mission-id <id>", "join this mission, and share its state");
}

/** Adds the flags that choose an agent and its task, or how a template runs. */
export function withWorkFlags(command: Command): Command {
  return command
    .option("--agent <name>", "run one child instead of a workflow")
    .addOption(new Option("--task <text>", "that child's task").conflicts("taskFile"))
    .option("--task-file <file>", "read the task from a file")
    .option("--subagent <name>", "run a template's steps with this agent")
    .addOption(
      new Option("--fresh", "start a template's steps with a fresh context, even if it says fork").conflicts(
        "fork",
      ),
    )
    .addOption(new Option("--fork").hideHelp());
}

export async function readArgs(
  { cwd }: Invocation,
  { args, argsFile }: RunFlags,
): Promise<StartRequest["args"] | undefined> {
  const text =
    argsFile === undefined ? args : await readTextFile(resolve(cwd, argsFile), { mayBeStream: true });
  if (text === undefined) return undefined;

  try {
    const parsed = scriptArgs.safeParse(JSON.parse(text));
    if (parsed.success) return parsed.data;
    throw new Error(describeIssues(parsed.error));
  } catch (error) {
    throw new LanesError(
      "bad_input",
      `${argsFile ?? "--args"}: ${messageOf(error)}. Write it like --args '{"target": "src"}'.`,
      error,
    );
  }
}

export function commonRequest(
  { env }: Invocation,
  flags: RunFlags,
): Pick<StartRequest, "env" | "trust" | "options" | "callerPane"> {
  const { model, backend, worktree, baseRef, snapshot, gate, toolBudget } = flags;
  const { concurrency, maxChildren, timeoutMs, usageBudget, mission, missionId, approve } = flags;
  const options = runOptions.safeParse({
    defaults: { model, backend, worktree, baseRef, snapshot, gate, toolBudget },
    concurrency,
    maxChildren,
    timeoutMs,
    usageBudget,
    maxCostUsd: flags.maxCost,
    maxTokens: flags.maxTokens,
    unattended: flags.unattended,
    missionId,
    mission: mission ? { title: mission } : mission,
  });

  if (!options.success) {
    const [{ path = [], message = "" } = {}] = options.error.issues;
    const [name, ...within] = path[0] === "defaults" ? path.slice(1) : path;
    const flag = String(name).replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`);
    throw new LanesError("usage", `--${[flag, ...within].join(": ")}: ${message}.`);
  }

  const undecided = canAsk() ? "ask" : "unattended";
  return {
    env,
    callerPane: findCallerPane(process.env),
    options: options.data,
    trust: approve === undefined ? undecided : approve ? "approve" : "deny",
  };
}
