import { setTimeout as sleep } from "node:timers/promises";
import { bash, say } from "../support/model.js";

/** A chain, a fan-out into worktrees, a race, and a last step that depends on who won. */
export const script = `
  const child = (key, worktree = false) => ({ key, agent: "worker", task: key, worktree });
  const run = ({ key, ...params }) => runs.run(key, params);

  const chain = [await run(child("plan")), await run(child("draft", true))];
  const fanOut = await runs.all([child("left", true), child("right", true), child("look", true)]);

  const racers = [run(child("hare")), run(child("tortoise"))];
  const winner = await Promise.race(racers);
  emit(winner.key);
  const last = await run(child("after-" + winner.key));

  return [...chain, ...fanOut, ...(await Promise.all(racers)), last].map((result) => result.output);`;

/** The children that leave files in their worktrees. "look" changes nothing, so its worktree must go. */
export const writers = ["draft", "left", "right"];

export function keysFor(winner) {
  return ["plan", "draft", "left", "right", "look", "hare", "tortoise", `after-${winner}`];
}

export const answerOf = (key) => `answer of ${key}`;

/** Enough files that an apply takes long enough to be caught halfway. */
const bulk = 40;
export const filesInAll = writers.length * 2 * (1 + bulk);

const stepsPerChild = 2;
export const filesOf = (key) => Array.from({ length: stepsPerChild }, (_, step) => `${key}-${step}.txt`);

/** How many of its tool calls the model has seen succeed. */
export function progressOf({ messages }) {
  return messages.filter(({ role, text }) => role === "tool" && text.trim() === "step done").length;
}

/** Acts as a careful model would: it repeats a step only if it never saw that step succeed. */
export async function reply(request) {
  const key = request.task;
  const file = filesOf(key)[progressOf(request)];
  await sleep(150);

  if (!file) return say(answerOf(key));
  const write = `for suffix in "" $(seq ${bulk}); do echo ${key} > ${file}$suffix; done`;
  return bash(`sleep 0.3; ${writers.includes(key) ? write : "true"}; echo step done`);
}
