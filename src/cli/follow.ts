import { hasSettled, type RunDetail, type RunView } from "../api/runs.ts";
import { LanesError } from "../base/errors.ts";
import type { Client } from "../client/client.ts";
import { describeEnd } from "../format/events.ts";
import { exactResult, resultText } from "../format/runs.ts";
import { bareEnvironment } from "../platform/environment.ts";
import type { Invocation } from "./invocation.ts";
import { ProgressDisplay } from "./progress.ts";

const stuckMs = 10_000;

/** Follows one run, even if the host changes. */
export class Follower {
  readonly client: Client;
  readonly progress: ProgressDisplay;
  private readonly done = Promise.withResolvers<void>();
  private stuckTimer: NodeJS.Timeout | undefined;
  private watched: { run: string; isDone: (run: RunView) => boolean } | undefined;

  /** `ownRun` is a run that this command starts. Our environment belongs to that run, and no host may inherit it. */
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
    // A pause fails an unattended run. But a run that cannot write to its store cannot record that failure.
    const isStuck = run.isUnattended && run.state === "paused" && !run.children.some(({ pause }) => pause);
    if (!isStuck) clearTimeout(this.stuckTimer);
    const error = (): Error =>
      new LanesError("needs_user", `The run is unattended, and it cannot continue. ${run.notices.at(-1)}`);
    this.stuckTimer = isStuck
      ? (this.stuckTimer ?? setTimeout(() => this.done.reject(error()), stuckMs).unref())
      : undefined;
  }
}

/** Prints a run that has ended, and returns the exit status. Only the result goes to standard output. */
export function reportEnd(invocation: Invocation, run: RunDetail): number {
  invocation.print(run, () =>
    run.result === null ? [] : [(process.stdout.isTTY ? resultText : exactResult)(run.result)],
  );

  // A judge, as in the best-of-n workflow, may have chosen one of the handoffs.
  const { winner } = (run.result ?? {}) as { winner?: unknown };
  const reviews = [run, ...run.nested].flatMap(({ id, children }) => {
    const ready = children.filter(
      ({ handoff }) => handoff?.state === "ready" && handoff.objection !== "superseded",
    );
    const names = new Map(ready.map(({ key, handoff }) => [handoff?.lane ?? key, handoff?.objection]));
    const diffs = [...names].map(
      ([name, objection]) => `To review: pi-lanes diff ${id} ${name}${objection ? `  # ${objection}` : ""}`,
    );

    const unobjected = [...names.keys()].filter((name) => !names.get(name));
    const keys = typeof winner === "string" && names.has(winner) ? [winner] : unobjected;
    const apply = ["To apply:  pi-lanes apply", id, ...(keys.length < names.size ? keys : [])].join(" ");
    return keys.length > 0 ? [...diffs, apply] : diffs;
  });
  process.stderr.write(`${[...reviews, ...describeEnd(run)].join("\n")}\n`);

  return run.state === "complete" ? 0 : 1;
}
