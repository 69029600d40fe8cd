import { mkdir, readFile } from "node:fs/promises";
import { dirname } from "node:path";
import writeFileAtomic from "write-file-atomic";
import * as z from "zod";
import { childKey, outputPath, shellCommand, steerParams } from "../../api/params.ts";
import { describeIssues, LanesError } from "../../base/errors.ts";
import type { Json } from "../../base/json.ts";
import { limits } from "../../base/limits.ts";
import { maskFor } from "../../base/secrets.ts";
import type { Environment } from "../../platform/environment.ts";
import { runOnce } from "../children/run-once.ts";
import { steer } from "../children/steering.ts";
import type { Child } from "../domain/state.ts";
import { scriptKeyOf } from "../domain/state.ts";
import { checkReach } from "../planning/authority.ts";
import { isGranted } from "../planning/library.ts";
import { childById } from "../planning/lineage.ts";
import { stateAsFound } from "../planning/reuse.ts";
import type { RequestCall } from "../ports/script-engine.ts";
import type { Run } from "../state/run.ts";
import type { Services } from "../state/services.ts";
import { childDetail } from "../state/views.ts";
import { outputTail } from "../storage/command-output.ts";
import { logOf, stdoutOf } from "../storage/layout.ts";
import type { StateChange } from "../storage/schemas/entries.ts";
import { checkSteerOfReused } from "./reused-steers.ts";

// What a script can ask for besides children. Each may be asked again after a crash, and takes effect once.

export interface Served {
  value?: unknown;
  sets?: StateChange;
}

export interface Serving {
  services: Pick<Services, "agent" | "clock" | "executor">;
  run: Run;
  environment: () => Promise<Environment>;
  signal: AbortSignal;
}

/** What reads or changes state is served at once, so that calls take effect in the script's order. */
export function serve(serving: Serving, call: RequestCall): Served | Promise<Served> {
  const { run } = serving;

  switch (call.type) {
    case "status":
      return { value: statusOf(run, parse("runs.status", z.string("takes a key or a runId"), call.target)) };
    case "state.get": {
      const name = parse("The key of state.get", childKey, call.name);
      return { value: stateAsFound(run, name, run.missionState().get(name)) };
    }
    case "state.set":
      return { sets: stateChange(run, parse("The key of state.set", childKey, call.name), call.value) };
    case "steer":
      return serveSteer(serving, call);
    case "host":
      return serveHost(serving, call);
  }
}

function parse<Schema extends z.ZodType>(subject: string, schema: Schema, given: unknown): z.infer<Schema> {
  const parsed = schema.safeParse(given);
  if (parsed.success) return parsed.data;
  throw new LanesError("invalid_params", `${subject}: ${describeIssues(parsed.error)}.`);
}

function statusOf(run: Run, target: string): object {
  const own = run.state.byScriptKey.get(target);
  const runChild = own ? { run, child: own } : (childById(run, target) ?? { run, child: run.child(target) });
  checkReach(run.parent, [runChild.run]);
  const { runId, agent, state, error, usage, output, structuredOutput } = childDetail(
    runChild.run,
    runChild.child,
  );
  const key = scriptKeyOf(runChild.child);

  return {
    key,
    runId,
    agent,
    state,
    ok: error === undefined,
    output: `${key}: ${state}`,
    answer: output,
    error,
    usage,
    structuredOutput,
  };
}

function missionOf(run: Run): string {
  return run.state.spec.mission?.id as string;
}

function stateChange(run: Run, name: string, value: Json): StateChange {
  const mission = missionOf(run);
  const state = run.missionState();
  const found = run.state.stateChanges.has(name) ? undefined : state.get(name);

  const bytes = Buffer.byteLength(JSON.stringify(Object.fromEntries(state.set(name, value))));
  if (bytes <= limits.missionStateBytes) return { mission, name, value, found };

  throw new LanesError(
    "limit",
    `Setting "${name}" would make the mission's state ${bytes} bytes, and its limit is 256 KiB. Keep the bulk in a file.`,
  );
}

/** pi-subagents has `index`, for children that have several conversations. */
const steerOptions = z.strictObject({
  ...steerParams.omit({ message: true }).shape,
  index: z.int().optional(),
});

async function serveSteer(
  { services, run, signal }: Serving,
  call: RequestCall & { type: "steer" },
): Promise<Served> {
  const key = parse("The key of runs.steer", childKey, call.key);
  const message = parse("The message of runs.steer", steerParams.shape.message, call.message);
  const options = parse("The options of runs.steer", steerOptions, call.options);

  const child = run.state.byScriptKey.get(key);
  if (!child) return { value: { key, state: "failed", error: `No child "${key}" has been launched.` } };
  checkSteerOfReused(run, child, message);
  return {
    value: await steer(
      services.clock,
      { run, child },
      { ...options, message, id: steerId(run, child, call, message) },
      signal,
    ),
  };
}

/** A rewind renumbers the script's calls, and the replayed script may repeat a steer that the child has already had. */
function steerId({ id, state: { replays } }: Run, child: Child, call: RequestCall, message: string): string {
  if (replays === 0) return `${id}.${call.id}`;

  const prefix = `${id}.replay-${replays}.`;
  const earlier = [...child.steers.values()].find(
    (each) => each.message === message && each.id.startsWith(`${id}.`) && !each.id.startsWith(prefix),
  );
  return earlier?.id ?? `${prefix}${call.id}`;
}

const hostCommandParams = z.strictObject({
  kind: z.literal("command"),
  command: shellCommand,
  timeoutMs: z.int().min(1).max(86_400_000),
  output: outputPath.optional(),
});

const quotedBytes = 4096;

export function hostCommandOwner(run: Run): string {
  return `${run.id}.command`;
}

async function serveHost(
  { services, run, environment, signal }: Serving,
  call: RequestCall & { type: "host" },
): Promise<Served> {
  const key = parse("The key of runs.host", childKey, call.key);
  const { spec } = run.state;
  if (!isGranted(spec, key, (call.params as { command?: Json } | null)?.command)) {
    throw new LanesError(
      "not_allowed",
      `runs.host("${key}") has no grant: only the named workflow run-ci may run its command. To check a child's work, give it a gate.`,
    );
  }

  const {
    kind,
    command: text,
    timeoutMs,
    output,
  } = parse(`runs.host("${key}")`, hostCommandParams, call.params);
  const command = { name: `${key}-${call.id}`, owner: hostCommandOwner(run), cwd: spec.cwd, isSplit: true };
  const env = await environment();
  const { end, stem } = await runOnce(services.executor, run, { ...command, text, timeoutMs, env }, signal);

  const files = [stdoutOf(stem), logOf(stem)];
  const [stdout, stderr] = await Promise.all(
    files.map((file) => outputTail(file, quotedBytes, maskFor(env))),
  );
  const saved = run.layout.output(output ?? `${key}.log`);
  await mkdir(dirname(saved), { recursive: true });
  await writeFileAtomic(saved, Buffer.concat(await Promise.all(files.map((file) => readFile(file)))));

  if (end.type === "succeeded")
    return {
      value: { key, kind, ok: true, state: "passed", exitCode: 0, stdout, stderr, outputPath: saved },
    };
  const lines = [`"${text}" ${end.cause}. Its output is in ${saved}`, stdout, stderr];
  throw new LanesError("command_failed", lines.filter(Boolean).join("\n"));
}
