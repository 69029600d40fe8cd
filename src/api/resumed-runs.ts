import { join } from "node:path";
import { shortHash } from "../platform/project.ts";

/**
 * A lead stops following a run once it has read the result. If the run is resumed, the host puts an empty file with
 * the run's id in this folder, and the lead follows the run again.
 */
export function resumedRunsFolder(store: string, lead: string): string {
  return join(store, "leads", `${shortHash(lead)}.resumed`);
}
