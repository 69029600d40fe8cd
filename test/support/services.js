import { createAdapters } from "../../src/orchestrator/host.ts";
import { repository } from "./world.js";

/** The real adapters of a host, for a test that runs parts of the orchestrator in its own process. */
export function realServices(project, closing = new AbortController().signal) {
  const options = { project, runtime: { folder: repository } };
  return { ...createAdapters(options, `${project.store}/tmux`, closing).services, log: () => {} };
}
