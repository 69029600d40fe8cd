import { rmSync } from "node:fs";
import { Journal } from "../../src/orchestrator/store/journal.ts";
import { Runs } from "../../src/orchestrator/store/runs.ts";
import { Player } from "../../src/orchestrator/workflows/player.ts";
import { LanesError } from "../../src/protocol/errors.ts";
import { repository, scratchFolder } from "./world.js";

export function specOf(script, more = {}) {
  const places = { cwd: "/project", pi: "/bin/pi", agentDirectory: "/agent", scriptPath: "/project/flow.js" };
  return {
    name: "flow",
    script,
    args: {},
    defaults: {},
    concurrency: 8,
    maxChildren: 64,
    trusted: false,
    seed: 7,
    ...places,
    ...more,
  };
}

export function planOf(key, task = key) {
  const agent = {
    name: "worker",
    systemPrompt: { mode: "replace", text: "" },
    excludeTools: [],
    inheritProjectContext: false,
    inheritSkills: false,
  };
  return {
    key,
    id: `id-${key}`,
    fingerprint: task,
    task,
    agent,
    cwd: "/project",
    trusted: false,
    backend: "tmux",
    interactive: false,
  };
}

/**
 * The real sandbox and the real journal, with no processes: the test settles each child by hand.
 * A child whose task starts with "refuse" is refused, and one that starts with "fail" fails.
 */
export class Stage {
  store = scratchFolder();
  journal = Journal.open(this.store);
  runs = new Runs(this.store, this.journal);
  /** The keys that have been admitted, in order. */
  launched = [];

  /** `choose` picks which of the unsettled children finishes next. Resolves to the run's ending. */
  async play(run, choose = (children) => children[0]) {
    const services = { runtime: { folder: repository }, closing: new AbortController().signal };
    const player = new Player(services, run, async ({ children }) => {
      if (children.some(({ params }) => params.task.startsWith("refuse")))
        throw new LanesError("refused", "No.");
      this.launched.push(...children.map(({ key }) => key));
      return children.map(({ key, params }) => planOf(key, params.task));
    });

    const settleNext = () => {
      const unsettled = [...run.state.unsettled];
      if (run.state.ending || unsettled.length === 0) return;

      const { key, task } = choose(unsettled).plan;
      const outcome = task.startsWith("fail")
        ? { state: "failed", error: "boom" }
        : { state: "complete", output: `did ${task}` };
      run.record({ type: "child.settled", key, outcome, usage: { tokens: 1, costUsd: 0 } });
    };
    const onRecorded = () => {
      player.wake();
      setImmediate(settleNext);
    };

    this.runs.on("recorded", onRecorded);
    setImmediate(settleNext);
    await player.play().finally(() => this.runs.off("recorded", onRecorded));
    return run.state.ending;
  }

  close() {
    this.journal.close();
    rmSync(this.store, { recursive: true });
  }
}
