import assert from "node:assert/strict";
import { decideRestore } from "../../../src/orchestrator/adapters/terminals/herdr/pane-decision.ts";

const sessionFile = "/store/session.jsonl";
const pi = { pid: 20, name: "pi" };
const shell = { pid: 19, name: "zsh" };

/** A pane that passes the whole proof, but for the changes. */
function verdictWith({ pane, foreground = [pi], ...changes }) {
  const restored = {
    terminal_id: "new",
    agent: "pi",
    agent_status: "idle",
    agent_session: { value: sessionFile },
  };
  const sighting = { type: "open", pane: { ...restored, ...pane }, foreground };
  return decideRestore({ sighting, sessionFile, terminal: "old", suspect: 20, ...changes }).is;
}

const cases = [
  ["it passes the whole proof twice", {}, "restored"],
  ["it does so while done", { pane: { agent_status: "done" } }, "restored"],
  ["it passes it once", { suspect: undefined }, "suspect"],
  ["another pi passed it before", { suspect: 21 }, "suspect"],

  ["no terminal was recorded", { terminal: undefined }, "unknown"],
  ["its terminal is the same, as when a person starts a pi there", { terminal: "new" }, "unknown"],
  ["it reports another agent", { pane: { agent: "codex" } }, "unknown"],
  ["it reports no agent", { pane: { agent: null } }, "unknown"],
  ...["working", "blocked", "unknown"].map((agent_status) => [
    `it is ${agent_status}`,
    { pane: { agent_status } },
    "unknown",
  ]),
  ["it reports no session", { pane: { agent_session: null } }, "unknown"],
  ["it reports a session by its id", { pane: { agent_session: { value: "0199" } } }, "unknown"],
  ["it reports another session", { pane: { agent_session: { value: "/other.jsonl" } } }, "other"],
  ["a second process is in front", { foreground: [pi, { pid: 21, name: "vim" }] }, "unknown"],
  ["its shell has yet to start the pi", { foreground: [shell] }, "unknown"],
  ["it has no process until a client attaches", { foreground: [] }, "unknown"],
  ["our bridge is in it, as after a live handoff", { ownPid: 20 }, "ours"],
  ["our pi lives on elsewhere", { ownPid: 7 }, "unknown"],

  ["it came back as a shell", { foreground: [shell], pane: { agent_session: null } }, "other"],
  ["a shell took over from our pi", { foreground: [shell], terminal: "new" }, "other"],
  [
    "a pi is starting on the session, and has yet to report",
    {
      foreground: [{ pid: 20, name: "node", argv: ["node", "pi", "--session", sessionFile] }],
      pane: { agent_session: null },
    },
    "unknown",
  ],

  ["we were closing it, and it is open", { closing: { hasExited: false } }, "unclosed"],
  [
    "we were closing it, and it is gone",
    { closing: { hasExited: true }, sighting: { type: "gone" } },
    "gone",
  ],
  ["it is gone, and its pi is not", { closing: { hasExited: false }, sighting: { type: "gone" } }, "unknown"],
  ["there is no Herdr", { sighting: { type: "serverless" } }, "serverless"],
  ["Herdr is there, and does not answer", { sighting: { type: "unknown" } }, "unknown"],
];

describe("a pane that a child had in Herdr", () => {
  for (const [situation, changes, verdict] of cases)
    it(`is ${verdict} when ${situation}`, () => assert.equal(verdictWith(changes), verdict));
});
