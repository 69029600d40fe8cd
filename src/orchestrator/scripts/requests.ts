import { mkdir, readFile } from "node:fs/promises";
import { dirname } from "node:path";
import writeFileAtomic from "write-file-atomic";
import * as z from "zod";
import { childKey, outputPath, shellCommand, steerParams } from "../../api/params.ts";
import type { SteerReceipt } from "../../api/runs.ts";
import { describeIssues, LanesError } from "../../base/errors.ts";
import type { Json } from "../../base/json.ts";
import { limits } from "../../base/limits.ts";
import { maskFor } from "../../base/secrets.ts";
import type { Environment } from "../../platform/environment.ts";
import { runOnce } from "../children/run-once.ts";
import { steer } from "../children/steering.ts";
import { type Child, scriptKeyOf } from "../domain/state.ts";
import { checkReach } from "../planning/authority.ts";
import { isGranted } from "../planning/library.ts";
import { childById } from "../planning/lineage.ts";
import { stateAsFound } from "../planning/reuse.ts";
import type { RequestCall } from "../ports/script-engine.ts";
import type { Run, RunChild } from "../state/run.ts";
import type { Services } from "../state/services.ts";
import { childDetail } from "../state/views.ts";
import { logOf, stdoutOf } from "../storage/layout.ts";
import { outputTail } from "../storage/logs.ts";
import type { StateChange } from "../storage/schemas/entries.ts";

// Serves a script's calls other than launches. A call may be repeated after a crash, and still takes effect only once.

export interface Served {
  value?: unknown;
  sets?: StateChange;
}

export interface CallContext {
  services: Pick<Services, "agent" | "clock" | "executor">;
  run: Run;
  environment: () => Promise<Environment>;
  signal: AbortSignal;
}

/** Serves a call. Reads and writes of state are synchronous, so that they take effect in the script's order. */
export function serve(context: CallContext, call: RequestCall): Served | Promise<Served> {
  const { run } = context;

  switch (call.type) {
    case "status":
      return {
        value: readStatus(run, parse("runs.status", z.string("takes a key or a runId"), call.target)),
      };
    case "state.get": {
      const name = parse("The key of state.get", childKey, call.name);
      return { value: stateAsFound(run, name, run.missionState().get(name)) };
    }
    case "state.set":
      return { sets: stateChange(run, parse("The key of state.set", childKey, call.name), call.value) };
    case "steer":
      return serveSteer(context, call);
    case "host":
      return serveHost(context, call);
  }
}

function parse<Schema extends z.ZodType>(subject: string, schema: Schema, given: unknown): z.infer<Schema> {
  const parsed = schema.safeParse(given);
  if (parsed.success) return parsed.data;
  throw new LanesError("invalid_params", `${subject}: ${describeIssues(parsed.error)}.`);
}

function readStatus(run: Run, target: string): object {
  const own = run.state.byScriptKey.get(target);
  const runChild = own ? { run, child: own } : (childById(run, target) ?? { run, child: run.child(target) });
  checkReach(run.parent, [runChild.run]);
  const detail = childDetail(runChild.run, runChild.child);
  const { runId, agent, state, error, usage, output, structuredOutput } = detail;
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

function stateChange(run: Run, name: string, value: Json): StateChange {
  const mission = run.state.spec.mission?.id as string;
  const state = run.missionState();
  const found = run.state.stateChanges.has(name) ? undefined : state.get(name);

  const bytes = Buffer.byteLength(JSON.stringify(Object.fromEntries(state.set(name, value))));
  if (bytes <= limits.missionStateBytes) return { mission, name, value, found };

  throw new LanesError(
    "limit",
    `Setting "${name}" would make the mission's state ${bytes} bytes, and its limit is 256 KiB. Keep large data in a file.`,
  );
}

/** pi-subagents accepts `index` for children that have several conversations. We accept and ignore it. */
const steerOptions = z.strictObject({
  ...steerParams.omit({ message: true }).shape,
  index: z.int().optional(),
});

async function serveSteer(
  { services, run, signal }: CallContext,
  call: RequestCall & { type: "steer" },
): Promise<Served> {
  const key = parse("The key of runs.steer", childKey, call.key);
  const message = parse("The message of runs.steer", steerParams.shape.message, call.message);
  const options = parse("The options of runs.steer", steerOptions, call.options);

  const child = run.state.byScriptKey.get(key);
  if (!child) return { value: { key, state: "failed", error: `No child "${key}" has been launched.` } };
  checkSteerOfReused(run, child, message);
  const params = { ...options, message, id: steerId(run, child, call, message) };
  return { value: await steer(services.clock, { run, child }, params, signal) };
}

/** Returns a steer's id. A rewind renumbers calls, so a steer that the replayed script repeats keeps its earlier id. */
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
  { services, run, environment, signal }: CallContext,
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

  const params = parse(`runs.host("${key}")`, hostCommandParams, call.params);
  const { kind, command: text, timeoutMs, output } = params;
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

/**
 * Refuses a steer for a reused child if the script did not send that steer when the child did its work. This cannot be
 * known at the launch, so the child is marked as outdated, and the next retry runs it again.
 */
function checkSteerOfReused(retry: Run, child: Child, message: string): void {
  const { key, reused } = child.plan;
  if (!reused) return;

  const origin = retry.origin(key);
  const steers = [...origin.child.steers.values()].filter(({ id }) => id.startsWith(`${origin.run.id}.`));
  if (steers.some((each) => each.message === message) || comesTooLate(retry, origin, steers.length)) return;

  retry.record({ type: "child.outdated", key });
  throw new LanesError(
    "reuse_outdated",
    `"${key}" was reused, and its answer does not take this steer into account. Retry this run to run the child again.`,
  );
}

/** Returns whether the child would have missed the steer anyway. The journal has the text only of the steers in time. */
function comesTooLate(retry: Run, { run, child: { plan } }: RunChild, withTimeLimit: number): boolean {
  const receiptsIn = ({ state }: Run): SteerReceipt[] =>
    [...state.replies.values()]
      .map(({ reply }) => reply.value as unknown as SteerReceipt)
      .filter((value) => value?.key === plan.key && ["queued", "delivered", "missed"].includes(value.state));

  const isReceived = retry.state.received.some(
    ({ outcome }) => outcome.type === "result" && outcome.result.key === plan.key,
  );
  const sentBefore = receiptsIn(retry).length;
  return isReceived || (sentBefore >= withTimeLimit && sentBefore < receiptsIn(run).length);
}
