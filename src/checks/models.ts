import { LanesError } from "../protocol/errors.ts";
import type { Environment } from "../protocol/params.ts";
import { thinkingLevels } from "../protocol/thinking.ts";
import { oneLine } from "../protocol/wording.ts";
import { suggest } from "./nearest.ts";
import { checkNodeUnder } from "./programs.ts";

const thinkingSuffix = new RegExp(`:(${thinkingLevels.join("|")})$`);

export function hasThinkingSuffix(model: string): boolean {
  return thinkingSuffix.test(model);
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
export async function listModels({ pi, cwd, env, trusted }: PiSetting): Promise<string[]> {
  const { execa } = await import("execa");
  const args = ["--list-models", ...(trusted === undefined ? [] : [trustFlag(trusted)])];
  const listing = await execa(pi, args, {
    cwd,
    env,
    extendEnv: false,
    stdin: "ignore",
    reject: false,
    timeout: 60_000,
  });

  if (listing.failed) {
    await checkNodeUnder(pi, env);
    const cause = oneLine(listing.stderr || (listing.shortMessage ?? ""), 500);
    throw new LanesError(
      "no_pi",
      `${pi} does not start: ${cause}. Run "pi" yourself, and mend what it reports.`,
    );
  }

  const rows = listing.stdout.matchAll(/^(\S+) {2,}(\S.*?) {2,}[\d.]+[KM]? {2,}[\d.]+[KM]? /gm);
  const models = [...rows].map(([, provider, id]) => `${provider}/${id}`);
  if (models.length > 0) return models;

  const detail = listing.stderr ? ` (${oneLine(listing.stderr, 500)})` : "";
  throw new LanesError(
    "no_model",
    `pi has no model that it can use${detail}. Run "pi" and enter /login, or set a provider's API key such as ANTHROPIC_API_KEY.`,
  );
}

/** Gives the pattern by which pi finds a model. Throws if it has no such model. */
export function resolveModel(pattern: string, models: string[], preferredProvider?: string): string {
  const wanted = pattern.replace(thinkingSuffix, "").toLowerCase();
  const suffix = thinkingSuffix.exec(pattern)?.[0] ?? "";

  const preferred = models.find((model) => model.toLowerCase() === `${preferredProvider}/${wanted}`);
  if (preferred) return preferred + suffix;

  // pi takes any part of a model's name.
  const [provider, ...id] = wanted.split("/");
  const matches = (model: string): boolean =>
    model.includes(wanted) || (model.startsWith(`${provider}/`) && model.includes(id.join("/")));
  if (models.some((model) => matches(model.toLowerCase()))) return pattern;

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
