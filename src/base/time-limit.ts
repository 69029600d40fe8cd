import { runInNewContext } from "node:vm";
import { limits } from "./limits.ts";

/**
 * Runs synchronous work with a time limit, and returns `undefined` if the limit is reached. All runs share this thread,
 * and nothing else can interrupt a slow regular expression.
 */
export function withTimeLimit<Value>(work: () => Value): Value | undefined {
  try {
    return runInNewContext("work()", { work }, { timeout: limits.checkMs }) as Value;
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === "ERR_SCRIPT_EXECUTION_TIMEOUT") return undefined;
    throw error;
  }
}
