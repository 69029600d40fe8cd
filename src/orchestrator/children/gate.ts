import { readFile, stat } from "node:fs/promises";
import type { Gate } from "../../api/params.ts";
import { isStoreFailure, messageOf } from "../../base/errors.ts";
import type { Json } from "../../base/json.ts";
import { isTooDeep } from "../../base/json.ts";
import { limits } from "../../base/limits.ts";
import { maskFor } from "../../base/secrets.ts";
import { oneLine } from "../../base/text.ts";
import { stoppedOutcome } from "../domain/child-decision.ts";
import { needsOnlyGate } from "../domain/state.ts";
import { outputTail } from "../storage/command-output.ts";
import { gateName, logOf, stdoutOf } from "../storage/layout.ts";
import type { ChildOutcome, Success } from "../storage/schemas/entries.ts";
import type { ChildContext } from "./context.ts";
import { runOnce } from "./run-once.ts";

const quotedBytes = 4000;
/** It starts the last line of the error of a gate that has failed again. That line is for the user, not the child. */
export const resumeAdvice = "\nTo have the child fix this: ";

/** Sees a child's answer through its gate. Resolves to `undefined` if the child is asked something else meanwhile. */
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
  const isCalledOff = (): boolean => child.stop !== undefined || child.prompt.number !== number;
  // It rejects only once we have stopped waiting for it.
  run.until(isCalledOff, signal).then(
    () => over.abort(),
    () => {},
  );

  try {
    if (!isCalledOff()) return { ...answer, ...(await judge(context, gate, answer, signal)) };
  } catch (error) {
    if (services.closing.aborted || isStoreFailure(error)) throw error;
    if (!isCalledOff()) {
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

/** Throws, with words that follow the gate's name, if the answer does not pass. */
async function judge(
  { services, run, child, environment }: ChildContext,
  gate: Gate,
  { outputPath }: Success,
  signal: AbortSignal,
): Promise<{ structuredOutput?: Json }> {
  const { plan, prompt } = child;
  const env = { ...(await environment.get()), ...(outputPath && { PI_LANES_OUTPUT: outputPath }) };
  const isSplit = gate.output === "json";

  const place = {
    name: gateName(plan, prompt.number),
    child: plan.key,
    owner: `${plan.id}.gate`,
    cwd: plan.cwd,
  };
  const { end, stem } = await runOnce(
    services.executor,
    run,
    { ...place, text: gate.command, timeoutMs: gate.timeoutMs, env, isSplit },
    signal,
  );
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
    throw new Error(`did not print one JSON value: ${oneLine(messageOf(error))}. See ${file}`);
  }

  if (isTooDeep(value))
    throw new Error(`printed JSON that is over ${limits.jsonDepth} levels deep. See ${file}`);

  const faults = schema && (await import("../../config/json-schema.ts")).compileSchema(schema)(value);
  if (faults) throw new Error(`printed JSON that does not fit its schema: ${faults}. See ${file}`);
  return value;
}
