// Decides what a retry runs. `planning/reuse.ts` decides which children it reuses.
import { existsSync } from "node:fs";
import type { RetryRequest } from "../../api/methods.ts";
import type { RunOptions } from "../../api/params.ts";
import { LanesError } from "../../base/errors.ts";
import { readTextFile } from "../../platform/text-file.ts";
import { checkReach, parentOf } from "../planning/authority.ts";
import { namedWork } from "../planning/library.ts";
import { decideScope } from "../planning/scope.ts";
import type { Run } from "../state/run.ts";
import type { Runs } from "../state/runs.ts";
import type { Services } from "../state/services.ts";
import type { RunSpec } from "../storage/schemas/plans.ts";
import type { Job } from "./job.ts";

/** Returns a job with the script, args and options of the named run, which continues from that run's latest retry. */
export async function retryJob(
  services: Services,
  runs: Runs,
  { run, source, args, options, ...request }: RetryRequest,
): Promise<Job> {
  const named = runs.find(run);
  checkReach(parentOf(runs, request.delegator), [named]);

  const earlier = named.latestRetry();
  checkIsRetryable(named);

  const { spec } = named.state;
  const { name, script, scriptPath, cwd, template } = spec;
  const job: Job = {
    ...request,
    cwd,
    source: source ?? { name, script, path: scriptPath },
    args: args ?? spec.args,
    options: optionsOver(spec, options),
    earlier,
    wasPackaged: spec.isPackaged && (source?.script ?? script) === script,
    isSpawnSub: spec.isSpawnSub && !source && !args,
  };
  if (source) return job;
  if (!template || !existsSync(template.path)) return { ...job, notices: await editsLeftOut(named) };

  // The template is compiled again, because editing its files is the only way for the user to fix it.
  const { scope } = await decideScope(services.project, runs, job);
  const work = await namedWork(services, scope, {
    type: "template",
    name: template.path,
    call: template.call,
  });
  return { ...job, ...work };
}

/** Throws if anything is running in the run or its retries, because a new retry would do that work a second time. */
export function checkIsRetryable(run: Run): void {
  const latest = run.latestRetry();

  for (const { id, state } of [latest, ...latest.ancestors()]) {
    const [resumed] = state.unsettled;
    const subject = id === run.id ? `Run ${id}` : `Run ${id}, a retry of it,`;
    const cause = state.ended
      ? resumed && `"${resumed.plan.key}" of run ${id} is still running`
      : `${subject} has not ended`;
    if (cause) throw new LanesError("still_running", `${cause}. Wait for it, or stop it.`);
  }
}

function optionsOver(spec: RunSpec, options: RunOptions): RunOptions {
  const { defaults, concurrency, maxChildren, timeoutMs, usageBudget, mission } = spec;
  const isSameMission = options.mission === undefined && options.missionId === undefined;

  return {
    concurrency,
    maxChildren,
    timeoutMs,
    usageBudget,
    ...options,
    ...(isSameMission && (mission ? { missionId: mission.id } : { mission: false })),
    defaults: { ...defaults, ...options.defaults },
  };
}

/** Returns a notice if the script's file was edited. A retry that is given no script runs the one in the journal. */
async function editsLeftOut({ id, state }: Run): Promise<string[]> {
  const { scriptPath, script } = state.spec;
  // A file that cannot be read has no edits to report.
  const now = scriptPath ? await readTextFile(scriptPath).catch(() => script) : script;
  return now === script
    ? []
    : [`This retries the script as it was. For the edited one: pi-lanes retry ${id} ${scriptPath}`];
}
