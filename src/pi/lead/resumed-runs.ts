import { existsSync, readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { resumedRunsFolder } from "../../api/resumed-runs.ts";
import type { Delegation } from "./delegation.ts";

const pollMs = 1000;

/** Watches a run of this session again when the user has resumed it. Returns the function that stops the polling. */
export function followResumedRuns({ leadContext, registry, watcher }: Delegation): () => void {
  const folder = resumedRunsFolder(leadContext.project.store, leadContext.id);
  const inFlight = new Set<string>();

  const follow = async (run: string): Promise<void> => {
    inFlight.add(run);
    try {
      await watcher.follow(run, async () => {});
      rmSync(join(folder, run), { force: true });
    } catch {
      // No host could be reached. The file stays, so the next poll tries again.
    }
    inFlight.delete(run);
  };
  const poll = (): void => {
    const runs = registry.all.length > 0 && existsSync(folder) ? readdirSync(folder) : [];
    for (const run of runs) if (registry.all.includes(run) && !inFlight.has(run)) void follow(run);
  };

  poll();
  const timer = setInterval(poll, pollMs).unref();
  return () => clearInterval(timer);
}
