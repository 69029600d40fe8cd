import type { StartRequest } from "../../api/methods.ts";
import type { NamedWork } from "../../config/templates.ts";
import type { Run } from "../state/run.ts";

/** A request for a run whose script has been resolved. A start, a retry and a schedule each produce one. */
export interface Job extends Omit<StartRequest, "work">, NamedWork {
  /** The run that this job retries. */
  earlier?: Run;
  /** The retry starts the children that did not succeed from the beginning. */
  fresh?: boolean;
  /** The next two were saved when the job's schedule was added. */
  defaultModel?: string;
  environmentNames?: string[];
  isSpawnSub?: boolean;
  scheduleId?: string;
  /** The script was a packaged workflow in an earlier copy of the runtime, which may have been replaced since. */
  wasPackaged?: boolean;
  /** The environment is the host's, not the starter's. */
  isBorrowed?: boolean;
}
