import { type ModelFacts, type ModelQuery, modelQueryVariable } from "../protocol/bridge.ts";
import { LanesError } from "../protocol/errors.ts";
import type { Environment } from "../protocol/params.ts";
import { type Runtime, runtimeFile } from "../protocol/runtime.ts";
import { thinkingLevels } from "../protocol/thinking.ts";
import { oneLine } from "../protocol/wording.ts";
import { suggest } from "./nearest.ts";
import { checkNodeUnder } from "./programs.ts";

const thinkingSuffix = new RegExp(`:(${thinkingLevels.join("|")})$`);

export function hasThinkingSuffix(model: string): boolean {
  return thinkingSuffix.test(model);
}

export function withoutThinkingSuffix(model: string): string {
  return model.replace(thinkingSuffix, "");
}

/** Whether a name fits a pattern in which `*` stands for anything. */
export function matchesModel(pattern: string, name: string): boolean {
  return new RegExp(`^${pattern.replace(/[^\w*]/g, "\\$&").replaceAll("*", ".*")}$`, "i").test(name);
}

/** The first that is given. `inherit` names none, and so means the lead's, else pi's own. */
export function namedModel(...choices: (string | undefined)[]): string | undefined {
  const first = choices.find((choice) => choice !== undefined);
  return first === "inherit" ? undefined : first;
}

export interface PiSetting {
  pi: string;
  cwd: string;
  env: Environment;
  /** Absent leaves the decision to pi, which does not ask when it only lists models. */
  trusted?: boolean;
}

export function trustFlag(trusted: boolean): string {
  return trusted ? "--approve" : "--no-approve";
}

/** The models that pi has credentials for, as `provider/id`. Rejects if pi cannot start or has none. */
export async function listModels({ trusted, ...setting }: PiSetting): Promise<string[]> {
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

/** Returns the model that a pattern means, or the pattern itself if pi must choose among several. Throws if there is none. */
export function resolveModel(pattern: string, models: string[], preferredProvider?: string): string {
  const wanted = pattern.replace(thinkingSuffix, "").toLowerCase();
  const suffix = thinkingSuffix.exec(pattern)?.[0] ?? "";

  const exact = [`${preferredProvider}/${wanted}`, wanted].flatMap((name) =>
    models.filter((model) => model.toLowerCase() === name),
  );
  if (exact[0]) return exact[0] + suffix;

  // pi takes any part of a model's name.
  const [provider, ...id] = wanted.split("/");
  const matches = (model: string): boolean =>
    model.includes(wanted) || (model.startsWith(`${provider}/`) && model.includes(id.join("/")));
  const [match, rival] = models.filter((model) => matches(model.toLowerCase()));
  if (match) return rival ? pattern : match + suffix;

  const [respelt, other] = models.filter((model) =>
    [model, model.replace(/^[^/]*\//, "")].map(looseSpelling).includes(looseSpelling(wanted)),
  );
  if (respelt && !other) return respelt + suffix;

  throw new LanesError(
    "unknown_model",
    `pi has no model "${pattern}" that it has credentials for. ${suggest(wanted, models)} "pi --list-models" lists them all.`,
  );
}

/** pi-subagents takes any separator for any other, and a model with or without its date. */
function looseSpelling(model: string): string {
  return model
    .toLowerCase()
    .replace(/[/:._]/g, "-")
    .replace(/-\d{4}-?\d\d-?\d\d$/, "");
}

/** Asks pi which model it would choose by itself, and which models have no prices. It takes most of a second. */
export async function askAboutModels(
  { env, trusted = false, ...setting }: PiSetting,
  runtime: Runtime,
  models: string[],
): Promise<ModelFacts> {
  const query = JSON.stringify({ trusted, models } satisfies ModelQuery);
  const args = [
    "--extension",
    runtimeFile(runtime, "standby-entry.ts"),
    "--no-session",
    "--no-extensions",
    trustFlag(false),
  ];

  const { stdout } = await runPi({ ...setting, env: { ...env, [modelQueryVariable]: query } }, args);
  return JSON.parse(stdout.slice(stdout.lastIndexOf("\n") + 1)) as ModelFacts;
}

async function runPi(
  { pi, cwd, env }: PiSetting,
  args: string[],
): Promise<{ stdout: string; stderr: string }> {
  const { execa } = await import("execa");
  const result = await execa(pi, args, {
    cwd,
    env,
    extendEnv: false,
    stdin: "ignore",
    reject: false,
    timeout: 60_000,
  });

  if (result.failed) {
    await checkNodeUnder(pi, env);
    const cause = oneLine(result.stderr || (result.shortMessage ?? ""), 500);
    throw new LanesError(
      "no_pi",
      `${pi} does not start: ${cause}. Run "pi" yourself, and fix what it reports.`,
    );
  }

  return result;
}
