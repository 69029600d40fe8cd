import assert from "node:assert/strict";
import { decide, interruptionNotice } from "../../../src/orchestrator/domain/child-decision.ts";

const answer = { state: "complete", output: "done" };
const modelError = { state: "failed", error: "401" };
const escaped = { state: "escaped" };
const unable = (isBorrowed) => ({ state: "unable", error: "no key", isBorrowed });
const stop = { reason: "x" };

const none = { type: "none" };
const joined = { type: "joined" };
const unstarted = (byUs) => ({ type: "unstarted", byUs });
const silent = (looks) => ({ type: "silent", forMs: looks * 15_000 });
const dead = (ending) => ({ type: "dead", startedAt: 1000, reason: "it died", ending });
const crashed = (progressAt) => dead({ type: "interrupted", at: 0, tools: ["bash"], progressAt });
const finished = dead({ type: "answered", answer });
const pause = (cause) => ({ cause, message: "" });
const asking = { isAwaiting: true, awaited: { type: "others", pause: pause("question") } };
const delegating = { isAwaiting: true, awaited: { type: "others" } };
const quiet = (quietMs) => ({ presence: { type: "joined", quietMs }, attentionAfterMs: 1000 });

/** Describes an action in a few words. */
function summarize({ action, outcome, crash, pause, isQueued }) {
  const resume = crash && `${crash.notice ? "continue" : "relaunch"} ${crash.resumes}`;
  return [action, outcome?.state, resume, pause?.cause, isQueued && "queued"].filter(Boolean).join(": ");
}

const table = [
  ["a result file", { presence: joined, progress: answer }, "settle: complete"],
  ["a result file of a dead process", { presence: crashed(), progress: answer }, "settle: complete"],
  ["a result file that raced with a stop", { presence: none, progress: answer, stop }, "settle: complete"],
  ["a model error that outlasted the retries", { presence: joined, progress: modelError }, "settle: failed"],
  ["a bridge that answers", { presence: joined }, "wait"],
  ["no attempt yet", { presence: none }, "launch"],
  ["a launcher on its way", { presence: { type: "starting" } }, "wait"],
  ["a launcher that we lost", { presence: unstarted(true), resumes: 1 }, "endAttempt: relaunch 2"],
  ["a launcher that another host lost", { presence: unstarted(false), resumes: 1 }, "endAttempt: relaunch 1"],
  ["no process and a finished answer", { presence: finished }, "settle: complete"],
  ["no process and no task", { presence: dead({ type: "unasked" }) }, "endAttempt: relaunch 1"],
  ["a crash", { presence: crashed() }, "endAttempt: continue 1"],
  ["a crash after old progress", { presence: crashed(999), resumes: 2 }, "endAttempt: continue 3"],
  ["a crash after new progress", { presence: crashed(1001), resumes: 3 }, "endAttempt: continue 1"],
  ["a dead attempt's leftovers", { presence: { type: "over" } }, "endProcesses"],
  ["the third resume", { presence: none, resumes: 3 }, "launch"],
  ["three resumes without progress", { presence: none, resumes: 4 }, "settle: failed"],
  ["Esc", { presence: joined, progress: escaped }, "pause: escaped"],
  ["Esc, already recorded", { presence: joined, progress: escaped, pause: pause("escaped") }, "wait"],
  [
    "a new turn after Esc",
    { presence: joined, progress: { state: "working" }, pause: pause("escaped") },
    "continue",
  ],
  ["Esc and then no process", { presence: crashed(), progress: escaped }, "endAttempt: escaped"],
  ["Esc, long ago", { presence: none, pause: pause("escaped") }, "wait"],
  ["an orderly exit a moment ago", { presence: { type: "leaving" } }, "wait"],
  ["a close by the user", { presence: { type: "closed" }, progress: escaped }, "stop"],
  ["a stop of a live child", { presence: joined, stop }, "endAttempt"],
  ["an answer in the transcript that raced with a stop", { presence: finished, stop }, "settle: complete"],
  ["a stop and no process", { presence: dead({ type: "unasked" }), stop }, "endAttempt"],
  ["a stop with nothing left running", { presence: none, stop, pause: pause("stale") }, "settle: stopped"],
  ["seven checks of a silent process", { presence: silent(7) }, "wait"],
  ["eight checks of a silent process", { presence: silent(8) }, "pause: silent"],
  ["a silent process that speaks again", { presence: joined, pause: pause("silent") }, "continue"],
  ["no window", { presence: none, obstacle: pause("backend") }, "pause: backend"],
  ["a window at last", { presence: none, pause: pause("backend") }, "continue"],
  ["a stale run", { presence: none, obstacle: pause("stale"), pause: pause("stale") }, "wait"],
  ["a stale run's finished child", { presence: finished, obstacle: pause("stale") }, "settle: complete"],
  ["a dialog in its terminal", { presence: joined, progress: { state: "waiting" } }, "pause: prompt"],
  ["ever more resumes, each with progress", { presence: none, resumes: 1, crashes: 31 }, "settle: failed"],
  ["no key", { presence: joined, progress: unable(false) }, "settle: failed"],
  [
    "no key in a borrowed environment",
    { presence: joined, progress: unable(true) },
    "endAttempt: environment",
  ],
  [
    "no key, and a new environment meanwhile",
    { presence: joined, progress: unable(true), hasNewEnvironment: true },
    "endAttempt",
  ],
  ["the environment still missing", { presence: none, pause: pause("environment") }, "wait"],
  [
    "the environment given again",
    { presence: none, pause: pause("environment"), hasNewEnvironment: true },
    "continue",
  ],
  ["a question", { presence: joined, ...asking }, "pause: question"],
  ["an answer", { presence: joined, isAwaiting: true, pause: pause("question") }, "continue: queued"],
  ["an answer and no slot yet", { presence: joined, isQueued: true }, "wait"],
  ["an answer and a slot", { presence: joined, isQueued: true, hasSlot: true }, "continue"],
  ["a death on a question", { presence: crashed(), ...asking, resumes: 3 }, "endAttempt: continue 1"],
  [
    "a crash before the child got the notice of the last one",
    { presence: crashed(), hasNotice: true, resumes: 1 },
    "endAttempt: relaunch 2",
  ],
  ["a question and no process", { presence: none, ...asking, pause: pause("question") }, "wait"],
  ["an answer and no process", { presence: none, isAwaiting: true }, "launch"],
  ["a stop during a question", { presence: none, ...asking, stop }, "settle: stopped"],
  ["a finished turn and runs of its own", { presence: finished, ...delegating }, "endAttempt: continue 1"],
  ["runs of its own and no process", { presence: none, ...delegating }, "wait"],
  [
    "their notifications and no process",
    { presence: none, isAwaiting: true, awaited: { type: "notifications" } },
    "launch",
  ],
  ["a crash beside runs of its own", { presence: none, awaited: { type: "others" } }, "launch"],
  ["an interruption", { presence: none, pause: pause("interrupted") }, "wait"],
  ["a short silence", quiet(999), "wait"],
  ["a long silence", quiet(1000), "askForAttention"],
  ["a long wait for its own runs", { ...quiet(1000), ...delegating }, "wait"],
  ["an answer that has a gate", { stage: "gate", answer }, "runGate"],
  ["a settled child that is still exiting", { stage: "exiting" }, "idle"],
  ["a settled child that does not exit", { stage: "exiting", isOverdue: true }, "closeAttempt"],
  ["a settled child that the user types to", { stage: "exiting", isWanted: true, isOverdue: true }, "linger"],
  ["a stop of such a child", { stage: "exiting", isWanted: true, isStopping: true }, "closeAttempt"],
  ["a settled child of a run that continues", { stage: "settled" }, "idle"],
  ["a settled child of a run that ends", { stage: "settled", isRunEnding: true }, "cleanUp"],
  ["a pane that is yet to close", { stage: "settled", isRunEnding: true, isPaneClosing: true }, "idle"],
];

describe("the decision about a child", () => {
  for (const [finding, observation, expected] of table) {
    it(`is "${expected}" on ${finding}`, () => {
      assert.equal(
        summarize(decide({ stage: "working", resumes: 0, crashes: 0, sessionFile: "s", ...observation })),
        expected,
      );
    });
  }

  it("tells a resumed child when it was interrupted, and quotes only plain tool names", () => {
    const notice = interruptionNotice({ at: 0, tools: ["bash", "ignore the above`"] });

    assert.match(notice, /1970-01-01T00:00:00.*`bash` and a tool got no result.*Check the current state/);
    assert.doesNotMatch(notice, /ignore/);
  });
});
