import { join } from "node:path";
import { shortHash } from "../platform/project.ts";

/**
 * Returns the folder that lists a lead's resumed runs. A lead stops following a run once it has read the result. If the
 * run is resumed, the host creates an empty file here, named after the run, and the lead follows the run again.
 */
export function resumedRunsFolder(store: string, lead: string): string {
  return join(store, "leads", `${shortHash(lead)}.resumed`);
}
