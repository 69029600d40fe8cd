import type { RetryRequest, StartRequest } from "../api/methods.ts";
import type { RunDetail } from "../api/runs.ts";
import { hasCode, messageOf } from "../base/errors.ts";
import type { Environment } from "../platform/environment.ts";
import type { Client } from "./client.ts";

export type RunRequest = Omit<StartRequest, "id"> | Omit<RetryRequest, "id">;

/** Asks whether worktrees should include the user's uncommitted changes. Returns `undefined` for no answer. */
export type AskAboutEdits = (cause: string) => Promise<boolean | undefined>;

/** Starts or retries a run. A run that needs a clean checkout fails in a dirty one, unless the user answers. */
export async function requestRun(
  client: Client,
  id: string,
  request: RunRequest,
  askAboutEdits?: AskAboutEdits,
): Promise<RunDetail> {
  try {
    return await ("work" in request
      ? client.call("run.start", { ...request, id })
      : client.call("run.retry", { ...request, id }));
  } catch (error) {
    if (!hasCode(error, "dirty_checkout") || request.options.unattended) throw error;

    const [, cause = ""] = /: (.* uncommitted changes\.)/s.exec(messageOf(error)) ?? [];
    const includesEdits = await askAboutEdits?.(`This run needs worktrees, and ${cause}`);
    if (includesEdits === undefined) throw error;

    const defaults = {
      ...request.options.defaults,
      ...(includesEdits ? { snapshot: true } : { baseRef: "HEAD" }),
    };
    return requestRun(client, id, { ...request, options: { ...request.options, defaults } });
  }
}

export const editChoices = { include: "Include My Edits", leave: "Start from the Last Commit" };

/**
 * Sends a request. If the request needs a decision on trusting the project, this asks the user and saves the answer
 * where pi saves its own. Returns `undefined` if the user does not answer.
 */
export async function withTrust<Value>(
  client: Client,
  env: Environment,
  send: () => Promise<Value>,
  askTrust: (question: string) => Promise<boolean | undefined>,
): Promise<Value | undefined> {
  try {
    return await send();
  } catch (error) {
    if (!hasCode(error, "trust_needed")) throw error;

    const trusted = await askTrust(messageOf(error));
    if (trusted === undefined) return undefined;

    await client.call("trust.save", { env, trusted });
    return send();
  }
}

/** Splits a template's arguments. As in pi, a quote opens only at the start of a word, so apostrophes are safe. */
export function splitWords(text: string): string[] {
  return [...text.matchAll(/"([^"]*)"(?=\s|$)|'([^']*)'(?=\s|$)|\S+/g)].map(
    ([word, double, single]) => double ?? single ?? word,
  );
}
