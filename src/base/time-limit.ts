import { runInNewContext } from "node:vm";
import { limits } from "./limits.ts";

/**
 * Does synchronous work on a thread that every run shares, and gives `undefined` if it has to be cut short. Only this
 * can stop a regular expression.
 */
export function inTime<Value>(work: () => Value): Value | undefined {
  try {
    return runInNewContext("work()", { work }, { timeout: limits.checkMs }) as Value;
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === "ERR_SCRIPT_EXECUTION_TIMEOUT") return undefined;
    throw error;
  }
}
