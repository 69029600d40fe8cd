import { readFile, stat } from "node:fs/promises";
import type { Gate } from "../../api/params.ts";
import { isStoreFailure, messageOf } from "../../base/errors.ts";
import { isTooDeep, type Json } from "../../base/json.ts";
import { limits } from "../../base/limits.ts";
import { maskFor } from "../../base/secrets.ts";
import { oneLine } from "../../base/text.ts";
import { stoppedOutcome } from "../domain/child-decision.ts";
import { needsOnlyGate } from "../domain/state.ts";
import { gateName, logOf, stdoutOf } from "../storage/layout.ts";
import { outputTail } from "../storage/logs.ts";
import type { ChildOutcome, Success } from "../storage/schemas/entries.ts";
import type { ChildContext } from "./context.ts";
import { runOnce } from "./run-once.ts";

const quotedBytes = 4000;
/** Starts the last line of the error when a gate fails again. That line is for the user, and is not sent to the child. */
export const resumeAdvice = "\nTo have the child fix this: ";

/** Runs the gate on a child's answer. Resolves to `undefined` if the child gets a new prompt in the meantime. */
export async function passGate(
  context: ChildContext,
  gate: Gate,
  answer: Success,
): Promise<ChildOutcome | undefined> {
  const { services, run, child } = context;
  const { number } = child.prompt;
  const { output, outputPath } = answer;

  const over = new AbortController();
  const signal = AbortSignal.any([over.signal, services.closing]);
  const isCancelled = (): boolean => child.stop !== undefined || child.prompt.number !== number;
  // This rejects only after we have stopped waiting, so the error does not matter.
  run.until(isCancelled, signal).then(
    () => over.abort(),
    () => {},
  );

  try {
    if (!isCancelled()) return { ...answer, ...(await checkAnswer(context, gate, answer, signal)) };
  } catch (error) {
    if (services.closing.aborted || isStoreFailure(error)) throw error;
    if (!isCancelled()) {
      const cause = `Its gate "${oneLine(gate.command, 80)}" ${messageOf(error)}`;
      const advice = needsOnlyGate(child) ? `${resumeAdvice}pi-lanes resume ${run.id} ${child.plan.key}` : "";
      return { state: "failed", error: context.environment.mask(cause) + advice, output, outputPath };
    }
  } finally {
    over.abort();
  }

  await endGate(context);
  if (child.prompt.number !== number || !child.stop) return undefined;
  return { ...stoppedOutcome(child.stop), output, outputPath };
}

export async function endGate({ services, child }: ChildContext): Promise<void> {
  if (child.plan.gate)
    await services.executor.endProcesses({ owners: [`${child.plan.id}.gate`] }, services.closing);
}

/** Throws if the answer does not pass. The error's message continues a sentence that starts with the gate's name. */
async function checkAnswer(
  { services, run, child, environment }: ChildContext,
  gate: Gate,
  { outputPath }: Success,
  signal: AbortSignal,
): Promise<{ structuredOutput?: Json }> {
  const { plan, prompt } = child;
  const env = { ...(await environment.get()), ...(outputPath && { PI_LANES_OUTPUT: outputPath }) };
  const isSplit = gate.output === "json";
  const place = { name: gateName(plan, prompt.number), child: plan.key, owner: `${plan.id}.gate` };
  const command = { ...place, cwd: plan.cwd, text: gate.command, timeoutMs: gate.timeoutMs, env, isSplit };

  const { end, stem } = await runOnce(services.executor, run, command, signal);
  if (end.type === "succeeded")
    return isSplit ? { structuredOutput: environment.mask(await printedValue(stdoutOf(stem), gate)) } : {};

  const files = isSplit ? [stdoutOf(stem), logOf(stem)] : [logOf(stem)];
  const tails = await Promise.all(files.map((file) => outputTail(file, quotedBytes, maskFor(env))));
  throw new Error([`${end.cause}. Its output is in ${logOf(stem)}`, ...tails].filter(Boolean).join("\n"));
}

async function printedValue(file: string, { schema }: Gate): Promise<Json> {
  if ((await stat(file)).size > limits.gateJsonBytes)
    throw new Error(`printed over 1 MiB as its JSON. See ${file}`);

  const text = await readFile(file, "utf8");
  let value: Json;
  try {
    value = JSON.parse(text) as Json;
  } catch (error) {
    const message = `did not print one JSON value: ${oneLine(messageOf(error))}. See ${file}`;
    throw new Error(message, { cause: error });
  }

  if (isTooDeep(value))
    throw new Error(`printed JSON that is over ${limits.jsonDepth} levels deep. See ${file}`);

  const mismatch = schema && (await import("../../config/json-schema.ts")).compileSchema(schema)(value);
  if (mismatch) throw new Error(`printed JSON that does not fit its schema: ${mismatch}. See ${file}`);
  return value;
}
