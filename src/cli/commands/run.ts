import { existsSync, statSync } from "node:fs";
import { resolve } from "node:path";
import { createInterface } from "node:readline/promises";
import { readWorkflow } from "../../checks/script.ts";
import { readTextFile } from "../../checks/text-file.ts";
import type { StartRequest } from "../../protocol/api.ts";
import { LanesError } from "../../protocol/errors.ts";
import { describeIssues, inputText } from "../../protocol/params.ts";
import { newId, type RunRequest, requestRun } from "../../protocol/starting.ts";
import { plainText } from "../../protocol/wording.ts";
import { Follower, reportEnd } from "../follow.ts";
import type { Invocation } from "../invocation.ts";
import { argsOf, type RunFlags, starterOf } from "../run-flags.ts";

export async function run(invocation: Invocation, operands: string[], flags: RunFlags): Promise<number> {
  const work = await workOf(invocation, operands, flags);
  const request = {
    ...starterOf(invocation, flags),
    cwd: invocation.cwd,
    args: (await argsOf(invocation, flags)) ?? {},
    work,
  };
  return startAndFollow(invocation, request, flags);
}

export async function retry(
  invocation: Invocation,
  run: string,
  file: string | undefined,
  flags: RunFlags,
): Promise<number> {
  if (file?.endsWith(".md"))
    throw new LanesError("usage", "A retry reads its prompt template again by itself. Leave the file out.");

  invocation.requireRuns(run);
  const source = file === undefined ? undefined : await readWorkflow(resolve(invocation.cwd, file));
  return startAndFollow(
    invocation,
    { ...starterOf(invocation, flags), run, source, args: await argsOf(invocation, flags) },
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
  { detach, bg }: RunFlags,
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
  if (!detach && !bg) return reportEnd(invocation, await follower.follow(id));

  for (const notice of started.notices) follower.progress.say(notice);
  invocation.answer(started, () => [id]);
  return 0;
}

async function workOf(
  { cwd }: Invocation,
  [workflow, ...words]: string[],
  flags: RunFlags,
): Promise<StartRequest["work"]> {
  const { agent, task, taskFile, subagent, fresh, fork } = flags;
  const hasTask = task !== undefined || taskFile !== undefined;

  if (workflow !== undefined && agent === undefined && !hasTask) {
    const path = resolve(cwd, workflow);
    const isFile = /\/|\.(m?js|md)$/.test(workflow) || (existsSync(path) && statSync(path).isFile());
    if (!isFile || path.endsWith(".md")) {
      const context = fork ? "fork" : fresh ? "fresh" : undefined;
      return {
        type: isFile ? "template" : "named",
        name: isFile ? path : workflow,
        call: { words, agent: subagent, context },
      };
    }

    if (words.length === 0 && !(subagent || fresh || fork))
      return { type: "script", source: await readWorkflow(path) };
    throw new LanesError(
      "usage",
      "Words, --subagent, --fresh and --fork are for prompt templates. Give a script's file its input with --args.",
    );
  }

  if (
    workflow !== undefined ||
    agent === undefined ||
    !hasTask ||
    (flags.args ?? flags.argsFile) !== undefined
  ) {
    throw new LanesError(
      "usage",
      'Give either a workflow, or --agent with --task or --task-file. See "pi-lanes run --help".',
    );
  }

  const text = inputText.safeParse(task ?? (await readTextFile(resolve(cwd, taskFile ?? ""))));
  if (!text.success) throw new LanesError("bad_input", `The task ${describeIssues(text.error)}.`);
  return { type: "agent", agent, task: text.data };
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
