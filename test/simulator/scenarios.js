import * as fc from "fast-check";
import { Simulation } from "./simulation.js";
import { workflows } from "./workflow.js";

const userActions = [
  "pause",
  "stop",
  "stop",
  "interrupt",
  "resume",
  "resume",
  "followUp",
  "retry",
  "steer",
  "answer",
];
const handoffActions = ["comment", "apply", "apply", "undo", "discard"];
const faults = ["providerOutage", "fullDisk", "ioError", "killProcess", "restartMachine", "sleep"];

const actions = (names) =>
  fc.array(
    fc.record({
      action: fc.constantFrom(...names),
      afterMs: fc.oneof(fc.nat(30), fc.nat(800), fc.nat(4000)),
      // Retry and most actions on handoffs need a run that has ended.
      waitsForEnd: fc.constantFrom(false, false, true),
      number: fc.nat(99),
      isTwice: fc.boolean(),
      // The client then sends its request again, and cannot know that it has had its effect.
      crashesHost: fc.constantFrom(false, false, false, true),
    }),
    { maxLength: 14, size: "max" },
  );

/** Each crash comes after this many effects of the host that follows the crash before it. */
const crashes = fc.array(
  fc.record({
    effects: fc.oneof(fc.nat(6), fc.nat(25)),
    isAfter: fc.boolean(),
    isAtAnyEffect: fc.constantFrom(false, false, true),
    downMs: fc.constantFrom(10, 10, 300, 2500),
  }),
  { maxLength: 40, size: "max" },
);

const scenario = (hasWorktrees) =>
  fc.record({
    workflow: workflows,
    actions: actions([
      ...userActions,
      ...faults,
      ...(hasWorktrees ? Array(4).fill(handoffActions).flat() : []),
    ]),
    crashes: fc.option(crashes, { freq: 5, nil: [] }),
    concurrency: fc.constantFrom(8, 2, 1),
    maxCostUsd: fc.constantFrom(1000, 1000, 4, 9),
    prefersRetry: fc.constantFrom(false, false, true),
    hasWorktrees: fc.constant(hasWorktrees),
    timing: fc.noShrink(fc.nat()),
  });

/** Real git makes a scenario about ten times as slow, so only one seed in this many has worktrees. */
const seedsPerWorktreeScenario = 20;

/** Plays the scenario of one seed. If it fails, `failure` describes the shortest scenario that fails in the same way. */
export async function simulate(seed, { shrinkMs = 60_000 } = {}) {
  let first;
  let last;
  const kindOf = ({ message }) => message.replace(/\S*[\d"[(]\S*/g, "").slice(0, 40);

  const property = fc.asyncProperty(scenario(seed % seedsPerWorktreeScenario === 0), async (given) => {
    if (first?.error && performance.now() > first.endedAt + shrinkMs) return;

    const simulation = new Simulation(given);
    const error = await simulation.play().then(
      () => undefined,
      (error) => error,
    );
    first ??= { simulation, error, endedAt: performance.now() };
    if (!error || kindOf(error) !== kindOf(first.error)) return;
    last = { simulation, error };
    throw error;
  });
  // The report of a failure is built from `last`, which also has the events.
  await fc
    .assert(property, { seed, numRuns: 1, unbiased: true, endOnFailure: shrinkMs === 0 })
    .catch((error) => {
      if (!last) throw error;
    });

  const { crashCount, events } = first.simulation;
  return { crashCount, events, failure: last && describeFailure(seed, last) };
}

function describeFailure(seed, { simulation: { workflow, scenario, events }, error }) {
  return [
    `Script: ${workflow.script}`,
    `Concurrency: ${scenario.concurrency}. Spending limit: $${scenario.maxCostUsd}.`,
    ...events,
    `Seed ${seed} fails: ${error.constructor === Error ? error.message : error.stack}`,
    `To see this again: npm run simulate -- --seed ${seed} --runs 1`,
  ].join("\n");
}
