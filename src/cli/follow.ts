import { hasSettled, type RunDetail, type RunView } from "../api/runs.ts";
import { LanesError } from "../base/errors.ts";
import type { Client } from "../client/client.ts";
import { describeEnd } from "../format/events.ts";
import { exactResult, resultText } from "../format/runs.ts";
import { bareEnvironment } from "../platform/environment.ts";
import type { Invocation } from "./invocation.ts";
import { ProgressDisplay } from "./progress.ts";

const stuckMs = 10_000;

/** Follows one run, through any change of host. */
export class Follower {
  readonly client: Client;
  readonly progress: ProgressDisplay;
  private readonly done = Promise.withResolvers<void>();
  private stuckTimer: NodeJS.Timeout | undefined;
  private watched: { run: string; isDone: (run: RunView) => boolean } | undefined;

  /** `ownRun` names a run that we start: its environment is ours, and must not become a host's. */
  constructor(invocation: Invocation, { ownRun, quiet = false }: { ownRun?: string; quiet?: boolean } = {}) {
    const { env } = invocation;
    this.progress = new ProgressDisplay(quiet);

    this.client = invocation.connect({
      serveEnvironment: ownRun ? bareEnvironment(env) : undefined,
      handlers: {
        changed: ({ runs }) => {
          for (const change of runs) if (this.watched) this.note(this.progress.update(change));
        },
      },
      onConnect: async (host) => {
        if (ownRun) await host.call("run.rejoin", { run: ownRun, env });
        if (this.watched) await host.call("watch", { run: this.watched.run });
      },
      onLost: (error) => this.watched && this.done.reject(error),
    });
  }

  async follow(run: string, isDone: (run: RunView) => boolean = hasSettled): Promise<RunDetail> {
    await this.client.connect();
    this.watched = { run, isDone };

    try {
      await Promise.all([this.client.call("watch", { run }), this.done.promise]);
    } finally {
      this.watched = undefined;
      this.progress.close();
    }
    return this.client.call("run.get", { run });
  }

  private note(run: RunView): void {
    if (this.watched?.isDone(run)) this.done.resolve();
    // Any other pause fails an unattended run. One that cannot write to its store cannot even record that.
    const isStuck = run.isUnattended && run.state === "paused" && !run.children.some(({ pause }) => pause);
    if (!isStuck) clearTimeout(this.stuckTimer);
    const error = (): Error =>
      new LanesError("needs_user", `The run is unattended, and it cannot go on. ${run.notices.at(-1)}`);
    this.stuckTimer = isStuck
      ? (this.stuckTimer ?? setTimeout(() => this.done.reject(error()), stuckMs).unref())
      : undefined;
  }
}

/** Prints a run that has ended, its result alone on standard output, and gives the exit status. */
export function reportEnd(invocation: Invocation, run: RunDetail): number {
  invocation.answer(run, () =>
    run.result === null ? [] : [(process.stdout.isTTY ? resultText : exactResult)(run.result)],
  );

  // A judge, such as that of best-of-n, has chosen among them.
  const { winner } = (run.result ?? {}) as { winner?: unknown };
  const reviews = [run, ...run.nested].flatMap(({ id, children }) => {
    const ready = children.filter(
      ({ handoff }) => handoff?.state === "ready" && handoff.objection !== "superseded",
    );
    const names = new Map(ready.map(({ key, handoff }) => [handoff?.lane ?? key, handoff?.objection]));
    const diffs = [...names].map(
      ([name, objection]) => `To review: pi-lanes diff ${id} ${name}${objection ? `  # ${objection}` : ""}`,
    );

    const sound = [...names.keys()].filter((name) => !names.get(name));
    const keys = typeof winner === "string" && names.has(winner) ? [winner] : sound;
    const apply = ["To apply:  pi-lanes apply", id, ...(keys.length < names.size ? keys : [])].join(" ");
    return keys.length > 0 ? [...diffs, apply] : diffs;
  });
  process.stderr.write(`${[...reviews, ...describeEnd(run)].join("\n")}\n`);

  return run.state === "complete" ? 0 : 1;
}
