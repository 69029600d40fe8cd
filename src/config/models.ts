import { thinkingSuffix } from "../api/thinking.ts";
import { LanesError } from "../base/errors.ts";
import { suggest } from "../base/suggestions.ts";
import type { Environment } from "../platform/environment.ts";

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
