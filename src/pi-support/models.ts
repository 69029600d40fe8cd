import { type ModelFacts, type ModelQuery, modelQueryVariable } from "../api/bridge.ts";
import { LanesError } from "../base/errors.ts";
import { oneLine } from "../base/text.ts";
import type { PiRunOptions } from "../config/models.ts";
import { runProgram } from "../platform/run-program.ts";
import { type Runtime, runtimeFile } from "../platform/runtime.ts";
import { checkNodeUnder } from "./program.ts";

export function trustFlag(trusted: boolean): string {
  return trusted ? "--approve" : "--no-approve";
}

/** Returns the models that pi has credentials for, as `provider/id`. Rejects if pi cannot start or has no model. */
export async function listModels({ trusted, ...setting }: PiRunOptions): Promise<string[]> {
  const listing = await runPi(setting, [
    "--list-models",
    ...(trusted === undefined ? [] : [trustFlag(trusted)]),
  ]);
  const rows = listing.stdout.matchAll(/^(\S+) {2,}(\S.*?) {2,}[\d.]+[KM]? {2,}[\d.]+[KM]? /gm);
  const models = [...rows].map(([, provider, id]) => `${provider}/${id}`);
  if (models.length > 0) return models;

  const detail = listing.stderr ? ` (${oneLine(listing.stderr, 500)})` : "";
  throw new LanesError(
    "no_model",
    `pi has no model that it can use${detail}. Run "pi" and enter /login, or set a provider's API key such as ANTHROPIC_API_KEY.`,
  );
}

/** Asks pi which model it would choose by itself, and which models have no prices. It takes most of a second. */
export async function askAboutModels(
  { env, trusted = false, ...setting }: PiRunOptions,
  runtime: Runtime,
  models: string[],
): Promise<ModelFacts> {
  const query = JSON.stringify({ trusted, models } satisfies ModelQuery);
  const args = [
    "--extension",
    runtimeFile(runtime, "warm-entry.ts"),
    "--no-session",
    "--no-extensions",
    trustFlag(false),
  ];

  const { stdout } = await runPi({ ...setting, env: { ...env, [modelQueryVariable]: query } }, args);
  return JSON.parse(stdout.slice(stdout.lastIndexOf("\n") + 1)) as ModelFacts;
}

async function runPi(
  { pi, cwd, env }: PiRunOptions,
  args: string[],
): Promise<{ stdout: string; stderr: string }> {
  const result = await runProgram(pi, args, { cwd, env, timeout: 60_000 });
  if (result.failure) {
    await checkNodeUnder(pi, env);
    const cause = oneLine(result.stderr || result.failure, 500);
    throw new LanesError(
      "no_pi",
      `${pi} does not start: ${cause}. Run "pi" yourself, and fix what it reports.`,
    );
  }

  return result;
}
