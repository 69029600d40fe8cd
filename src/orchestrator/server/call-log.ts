import { problemOf } from "../../base/errors.ts";

type Answer = (method: string, params: unknown) => Promise<unknown>;

/** A chain of causes can be circular. */
const maxCauses = 10;

/** Logs one line for each call that fails with an internal error. The params may hold secrets, so it never logs them. */
export function logInternalErrors(answer: Answer, log: (message: string) => void): Answer {
  return (method, params) =>
    answer(method, params).catch((error: unknown) => {
      if (problemOf(error).code === "internal")
        log(`The call "${method}" failed: ${describeChain(error).replace(/\s+/g, " ")}`);
      throw error;
    });
}

/** Uses only the stack of each error. Other properties, such as the options of a command, may hold an environment. */
function describeChain(error: unknown, depth = 0): string {
  if (!(error instanceof Error)) return String(error);
  const hasCause = error.cause !== undefined && depth < maxCauses;
  return `${error.stack ?? error}${hasCause ? ` Caused by: ${describeChain(error.cause, depth + 1)}` : ""}`;
}
