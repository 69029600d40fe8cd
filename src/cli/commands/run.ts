import { existsSync, statSync } from "node:fs";
import { resolve } from "node:path";
import { createInterface } from "node:readline/promises";
import { readWorkflow } from "../../checks/script.ts";
import { readTextFile } from "../../checks/text-file.ts";
import type { StartRequest } from "../../protocol/api.ts";
import { LanesError, messageOf } from "../../protocol/errors.ts";
import {
  type ChildDefaults,
  describeIssues,
  inputText,
  type RunOptions,
  runOptions,
  scriptArgs,
} from "../../protocol/params.ts";
import { newId, type RunRequest, requestRun } from "../../protocol/starting.ts";
import { plainText } from "../../protocol/wording.ts";
import { Follower, reportEnd } from "../follow.ts";
import type { Invocation } from "../invocation.ts";

export interface RunFlags extends ChildDefaults, Omit<RunOptions, "defaults"> {
  agent?: string;
  task?: string;
  taskFile?: string;
  args?: string;
  approve?: boolean;
  detach?: boolean;
}

export async function run(
  invocation: Invocation,
  workflow: string | undefined,
  flags: RunFlags,
): Promise<number> {
  const work = await workOf(invocation, workflow, flags);
  const request = { ...starterOf(invocation, flags), cwd: invocation.cwd, args: argsOf(flags) ?? {}, work };
  return startAndFollow(invocation, request, flags);
}

export async function retry(
  invocation: Invocation,
  run: string,
  file: string | undefined,
  flags: RunFlags,
): Promise<number> {
  invocation.requireRuns(run);
  const source = file === undefined ? undefined : await readWorkflow(resolve(invocation.cwd, file));
  return startAndFollow(
    invocation,
    { ...starterOf(invocation, flags), run, source, args: argsOf(flags) },
    flags,
  );
}

export async function wait(invocation: Invocation, run: string): Promise<number> {
  invocation.requireRuns(run);
  return reportEnd(invocation, await new Follower(invocation).follow(run));
}

async function startAndFollow(
  invocation: Invocation,
  request: RunRequest,
  { detach }: RunFlags,
): Promise<number> {
  const id = newId();
  const follower = new Follower(invocation, { ownRun: id });
  const starting = requestRun(follower.client, id, request, askTrust);

  // The first Ctrl-C stops the run, once there is one, and the second only stops waiting for that.
  process.once("SIGINT", () => {
    follower.progress.say("Stopping. Press Ctrl-C again to leave at once.");
    // If the run does not start or the host is lost, that error is the one reported.
    starting.then(() => follower.client.call("run.stop", { run: id })).catch(() => {});
  });

  const started = await starting;
  if (!started)
    throw new LanesError(
      "refused",
      "Nothing was started. Answer the question, or use --approve or --no-approve.",
    );
  if (!detach) return reportEnd(invocation, await follower.follow(id));

  for (const notice of started.notices) follower.progress.say(notice);
  invocation.answer(started, () => [id]);
  return 0;
}

async function workOf(
  { cwd }: Invocation,
  workflow: string | undefined,
  flags: RunFlags,
): Promise<StartRequest["work"]> {
  const { agent, task, taskFile } = flags;
  const hasTask = task !== undefined || taskFile !== undefined;

  if (workflow !== undefined && agent === undefined && !hasTask) {
    const path = resolve(cwd, workflow);
    const isFile = /\/|\.m?js$/.test(workflow) || (existsSync(path) && statSync(path).isFile());
    return isFile ? { type: "script", source: await readWorkflow(path) } : { type: "named", name: workflow };
  }

  if (workflow !== undefined || agent === undefined || !hasTask || flags.args !== undefined) {
    throw new LanesError(
      "usage",
      'Give either a workflow, or --agent with --task or --task-file. See "pi-lanes run --help".',
    );
  }

  const text = inputText.safeParse(task ?? (await readTextFile(resolve(cwd, taskFile ?? ""))));
  if (!text.success) throw new LanesError("bad_input", `The task ${describeIssues(text.error)}.`);
  return { type: "agent", agent, task: text.data };
}

function argsOf({ args }: RunFlags): StartRequest["args"] | undefined {
  if (args === undefined) return undefined;

  try {
    const parsed = scriptArgs.safeParse(JSON.parse(args));
    if (parsed.success) return parsed.data;
    throw new Error(describeIssues(parsed.error));
  } catch (error) {
    throw new LanesError(
      "bad_input",
      `--args: ${messageOf(error)}. Write it like --args '{"target": "src"}'.`,
    );
  }
}

function starterOf({ env }: Invocation, flags: RunFlags): Pick<StartRequest, "env" | "trust" | "options"> {
  const { model, backend, worktree, baseRef, snapshot, concurrency, maxChildren, timeoutMs, approve } = flags;
  const options = runOptions.safeParse({
    defaults: { model, backend, worktree, baseRef, snapshot },
    concurrency,
    maxChildren,
    timeoutMs,
  });

  if (!options.success) {
    const [{ path = [], message = "" } = {}] = options.error.issues;
    const flag = String(path.at(-1)).replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`);
    throw new LanesError("usage", `--${flag}: ${message}.`);
  }

  const undecided = process.stdin.isTTY && process.stderr.isTTY ? "ask" : "unattended";
  return {
    env,
    options: options.data,
    trust: approve === undefined ? undecided : approve ? "approve" : "deny",
  };
}

async function askTrust(question: string): Promise<boolean | undefined> {
  const prompt = createInterface({ input: process.stdin, output: process.stderr });

  try {
    while (true) {
      const answer = await prompt.question(`${plainText(question)} [y/n] `);
      if (/^\s*(y|yes|n|no)\s*$/i.test(answer)) return /y/i.test(answer);
    }
  } catch {
    // Ctrl-C or Ctrl-D, which is no answer.
    return undefined;
  } finally {
    prompt.close();
  }
}
