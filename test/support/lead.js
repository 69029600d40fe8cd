import { globSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { call } from "./model.js";
import { Terminal } from "./terminal.js";
import { repository } from "./world.js";

export const subagent = (args) => call("subagent", args);
export const ask = (message, more) =>
  call("contact_supervisor", { reason: "need_decision", message, ...more });

/** Replies to the question that the model was told of last. */
export const replyWith = (message) => (request) =>
  call("subagent_supervisor", { action: "reply", replyTo: lastMatch(request, /replyTo: "(\w+)"/g), message });

/** An action on the run that the model was told of last. */
export const onRun = (action, more) => (request) =>
  subagent({ action, id: lastMatch(request, /^Run ([0-9a-f]{12}) /gm), ...more });

function lastMatch({ messages }, pattern) {
  return messages.flatMap(({ text }) => [...text.matchAll(pattern)]).at(-1)?.[1];
}

/** Runs `pi -p` with our package, to its end. A last argument that is an object holds more of the environment. */
export function printLead(world, ...args) {
  const env = { ...world.env, ...(typeof args.at(-1) === "object" && args.pop()) };
  const options = { cwd: world.root, env, extendEnv: false, reject: false, stdin: "ignore" };
  return execa("pi", ["--extension", repository, "--print", ...args], options);
}

/** An interactive pi with our package, in a tmux of the test's own. */
export async function openLead(world, ...args) {
  const terminal = await Terminal.open(world, ["pi", "--extension", repository, ...args]);
  await terminal.shows(/stand-in/);
  return terminal;
}

/** Oldest first. */
export function leadSessions(world) {
  return globSync(join(world.agentDirectory, "sessions", "*", "*.jsonl")).sort();
}

/** The text of each of our messages in the leads' session files that calls for an answer. */
export function lettersToLeads(world) {
  return leadSessions(world)
    .flatMap((file) => readFileSync(file, "utf8").trim().split("\n"))
    .map((line) => JSON.parse(line))
    .filter(({ customType }) => customType === "pi-lanes")
    .map(({ content }) => content);
}

/** What each of its tool calls gave, as the model last saw them. */
export function toolResults(world, opening) {
  const { messages } = world.model.requestsFor(opening).at(-1);
  return messages.filter(({ role }) => role === "tool").map(({ text }) => text);
}
