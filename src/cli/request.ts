import { existsSync, statSync } from "node:fs";
import { resolve } from "node:path";
import type { StartRequest } from "../api/methods.ts";
import { inputText } from "../api/params.ts";
import { describeIssues, LanesError } from "../base/errors.ts";
import type { Client } from "../client/client.ts";
import { withTrust } from "../client/start-run.ts";
import { readWorkflow } from "../config/workflows/script.ts";
import { readTextFile } from "../platform/text-file.ts";
import { askYesOrNo } from "./ask.ts";
import type { Invocation } from "./invocation.ts";
import { commonRequest, type RunFlags, readArgs } from "./run-flags.ts";

// Turns a command line into the request for a run, which starts now or on a schedule.

export async function readRequest(
  invocation: Invocation,
  operands: string[],
  flags: RunFlags,
): Promise<Omit<StartRequest, "id">> {
  const work = await readWork(invocation, operands, flags);
  const common = commonRequest(invocation, flags);
  return { ...common, cwd: invocation.cwd, args: (await readArgs(invocation, flags)) ?? {}, work };
}

/** Sends a request. If the host needs a trust decision first, asks the user and sends the request again. */
export async function askingForTrust<Value>(
  { env }: Invocation,
  client: Client,
  send: () => Promise<Value>,
): Promise<Value> {
  const value = await withTrust(client, env, send, askYesOrNo);
  if (value) return value;
  throw new LanesError(
    "cancelled",
    "Nothing was started. Answer the question, or use --approve or --no-approve.",
  );
}

async function readWork(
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
      return { type: "script", source: await readWorkflow(path, { mayBeStream: true }) };
    throw new LanesError(
      "usage",
      "Extra words, --subagent, --fresh and --fork work only with prompt templates. Use --args to pass input to a script.",
    );
  }

  const hasArgs = (flags.args ?? flags.argsFile) !== undefined;
  if (workflow !== undefined || agent === undefined || !hasTask || hasArgs) {
    throw new LanesError(
      "usage",
      'Give either a workflow, or --agent with --task or --task-file. See "pi-lanes run --help".',
    );
  }

  const text = inputText.safeParse(
    task ?? (await readTextFile(resolve(cwd, taskFile ?? ""), { mayBeStream: true })),
  );
  if (!text.success) throw new LanesError("bad_input", `The task ${describeIssues(text.error)}.`);
  return { type: "agent", agent, task: text.data };
}
