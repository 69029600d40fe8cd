import { thinkingSuffix } from "../api/thinking.ts";
import { LanesError } from "../base/errors.ts";
import { suggest } from "../base/suggestions.ts";
import type { Environment } from "../platform/environment.ts";
import { findRespelledModel } from "./pi-subagents/model-names.ts";

export function matchesModel(pattern: string, name: string): boolean {
  return new RegExp(`^${pattern.replace(/[^\w*]/g, "\\$&").replaceAll("*", ".*")}$`, "i").test(name);
}

/** Returns the first choice that is set. `inherit` returns `undefined`, which means the lead's or pi's own model. */
export function namedModel(...choices: (string | undefined)[]): string | undefined {
  const first = choices.find((choice) => choice !== undefined);
  return first === "inherit" ? undefined : first;
}

export interface PiRunOptions {
  pi: string;
  cwd: string;
  env: Environment;
  /** Without this, pi decides. It does not ask the user when it only lists models. */
  trusted?: boolean;
}

/** Returns the model that a pattern means, or the pattern if pi must choose among several. Throws if none fits. */
export function resolveModel(pattern: string, models: string[], preferredProvider?: string): string {
  const wanted = pattern.replace(thinkingSuffix, "").toLowerCase();
  const suffix = thinkingSuffix.exec(pattern)?.[0] ?? "";

  const exact = [`${preferredProvider}/${wanted}`, wanted].flatMap((name) =>
    models.filter((model) => model.toLowerCase() === name),
  );
  if (exact[0]) return exact[0] + suffix;

  // pi accepts any part of a model's name.
  const [provider, ...id] = wanted.split("/");
  const matches = (model: string): boolean =>
    model.includes(wanted) || (model.startsWith(`${provider}/`) && model.includes(id.join("/")));
  const [match, rival] = models.filter((model) => matches(model.toLowerCase()));
  if (match) return rival ? pattern : match + suffix;

  const respelled = findRespelledModel(wanted, models);
  if (respelled) return respelled + suffix;

  throw new LanesError(
    "unknown_model",
    `pi has no model "${pattern}" that it has credentials for. ${suggest(wanted, models)} "pi --list-models" lists them all.`,
  );
}

// A dollar limit has no effect on a model that pi counts as free.

export function hasPrices({ cost }: { cost?: { input?: number; output?: number } }): boolean {
  return Boolean(cost?.input || cost?.output);
}

export function unpricedModelMessage(model: string): string {
  return `pi knows no prices for ${model}, so your dollar limit would never be reached. Set a token limit with --max-tokens or lanes.maxTokens, or give the model its "cost" in models.json.`;
}
