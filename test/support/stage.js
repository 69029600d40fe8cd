import assert from "node:assert/strict";
import { rmSync } from "node:fs";
import { setFlagsFromString } from "node:v8";
import { LanesError } from "../../src/base/errors.ts";
import { systemClock } from "../../src/orchestrator/adapters/system-clock.ts";
import { decide } from "../../src/orchestrator/domain/child-decision.ts";
import { queuedSteers } from "../../src/orchestrator/domain/state.ts";
import { unusedKey } from "../../src/orchestrator/planning/lineage.ts";
import { ScriptRunner } from "../../src/orchestrator/scripts/script-runner.ts";
import { reachedLimit } from "../../src/orchestrator/state/budget.ts";
import { Runs } from "../../src/orchestrator/state/runs.ts";
import { Journal } from "../../src/orchestrator/storage/journal.ts";
import { realServices } from "./services.js";
import { scratchFolder } from "./world.js";

// As in `serve`. Optimising QuickJS anew for each script would double what these tests cost.
setFlagsFromString("--liftoff-only");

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
    mission: { id: "mission", title: "A mission" },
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
    inheritGlobalContext: false,
    inheritSkills: false,
    skillPaths: [],
    extraExtensions: [],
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

/** What a child's supervisor would record next. */
function nextEntry(run, child) {
  const { key, task, gate } = child.plan;
  const spentBudget = reachedLimit(run, "hard");
  const ids = task.startsWith("deaf") ? [] : queuedSteers(child).map(({ id }) => id);
  const answer = {
    state: "complete",
    output: `did ${task}`,
    ...(task.startsWith("block") && { structuredOutput: { verdict: "blocked" } }),
  };

  if (ids.length > 0) return { type: "child.consumed", key, ids };
  if (gate && !child.prompt.gated) return { type: "child.gated", key, answer };

  let outcome = child.prompt.gated ?? answer;
  if (task.startsWith("fail")) outcome = { state: "failed", error: "boom" };
  if (task.startsWith("stop") || (task.startsWith("once") && child.prompt.number === 1))
    outcome = { state: "stopped", error: "halted" };
  if (child.stop) outcome = { state: "stopped", error: child.stop.reason };
  if (spentBudget) outcome = decide({ stage: "working", presence: { type: "none" }, spentBudget }).outcome;
  return {
    type: "child.settled",
    key,
    outcome,
    usage: { tokens: task.startsWith("costly") ? 1000 : 1, costUsd: 0 },
  };
}

/**
 * The real sandbox and the real journal, with no processes: the test settles each child by hand.
 * How its task starts says what becomes of a child: "refuse", "fail", "stop", "block" (a verdict), "deaf" (it reads
 * no steer), "once" (it is stopped until it is resumed), "costly" or "endless".
 */
export class Stage {
  store = scratchFolder();
  journal = Journal.open(this.store);
  runs = new Runs(this.store, this.journal, systemClock);
  /** The keys that have been admitted, in order. */
  launched = [];

  /** `choose` picks which of the unsettled children finishes next. Resolves to the run's ending. */
  async play(run, choose = (children) => children[0]) {
    const services = realServices({ store: "/store" });
    const plan = async ({ children }) => {
      if (children.some(({ params }) => params.task.startsWith("refuse")))
        throw new LanesError("invalid_params", "No.");
      this.launched.push(...children.map(({ key }) => key));
      return children.map(({ key, params, stage }) => {
        const superseded = run.state.byScriptKey.get(key)?.plan;
        if (superseded?.task === params.task) return superseded;
        return {
          ...planOf(unusedKey(run, key), params.task),
          scriptKey: superseded && key,
          stage,
          gate: params.gate,
        };
      });
    };
    const runner = new ScriptRunner(services, run, {
      plan,
      environment: async () => ({ PATH: process.env.PATH }),
    });

    const settleNext = () => {
      const unsettled = [...run.state.unsettled].filter(({ plan }) => !plan.task.startsWith("endless"));
      if (!run.state.ending && unsettled.length > 0) run.record(nextEntry(run, choose(unsettled)));
    };
    const onRecorded = () => {
      runner.wake();
      setImmediate(settleNext);
    };

    this.runs.on("recorded", onRecorded);
    setImmediate(settleNext);
    await runner.play().finally(() => this.runs.off("recorded", onRecorded));
    return run.state.ending;
  }

  close() {
    this.journal.close();
    rmSync(this.store, { recursive: true });
  }
}

/** Gives each test of a suite a stage, and ways to play a script on it. */
export function eachOnStage() {
  let count = 0;
  const on = {
    play(script, more, choose) {
      on.run = on.stage.runs.create(`run-${++count}`, specOf(script, more), []);
      return on.stage.play(on.run, choose);
    },
    async resultOf(...args) {
      const ending = await on.play(...args);
      assert.equal(ending.state, "complete", ending.problem?.message);
      return ending.result;
    },
    async problemOf(...args) {
      const ending = await on.play(...args);
      assert.equal(ending.state, "failed");
      return ending.problem;
    },
  };

  beforeEach(() => {
    on.stage = new Stage();
  });
  afterEach(() => on.stage.close());
  return on;
}
