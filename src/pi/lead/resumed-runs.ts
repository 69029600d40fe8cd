import { existsSync, readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { resumedRunsFolder } from "../../api/resumed-runs.ts";
import type { Delegation } from "./delegation.ts";

const lookEveryMs = 1000;

/** Follows a run of this session again when the user has resumed it. Returns the function that stops looking. */
export function followResumedRuns({ leadContext, registry, watcher }: Delegation): () => void {
  const folder = resumedRunsFolder(leadContext.project.store, leadContext.id);
  const underWay = new Set<string>();

  const follow = async (run: string): Promise<void> => {
    underWay.add(run);
    try {
      await watcher.follow(run, async () => {});
      rmSync(join(folder, run), { force: true });
    } catch {
      // No host could be had. The file stays, so the next look tries again.
    }
    underWay.delete(run);
  };
  const look = (): void => {
    const runs = registry.all.length > 0 && existsSync(folder) ? readdirSync(folder) : [];
    for (const run of runs) if (registry.all.includes(run) && !underWay.has(run)) void follow(run);
  };

  look();
  const timer = setInterval(look, lookEveryMs).unref();
  return () => clearInterval(timer);
}
