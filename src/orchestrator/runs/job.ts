import type { StartRequest } from "../../api/methods.ts";
import type { NamedWork } from "../../config/templates.ts";
import type { Run } from "../state/run.ts";

/** A request for a run, with its script found. A start, a retry and a schedule each come to one. */
export interface Job extends Omit<StartRequest, "work">, NamedWork {
  /** The run that it retries. */
  earlier?: Run;
  /** As a retry, it starts the children that did not succeed over. */
  fresh?: boolean;
  /** These were fixed when its schedule was added. */
  defaultModel?: string;
  environmentNames?: string[];
  isSpawnSub?: boolean;
  scheduleId?: string;
  /** Its script was found to be a packaged one, in a copy that may since have been replaced. */
  wasPackaged?: boolean;
  /** Its environment is the host's. */
  isBorrowed?: boolean;
}
