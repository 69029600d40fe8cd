import { setTimeout as sleep } from "node:timers/promises";
import { ask, subagent } from "../support/lead.js";
import { bash, call, handIn, say } from "../support/model.js";

export const steerText = "a steer for the tortoise";

export const personsAnswer = "the green one";

/**
 * A chain that starts with a question, lanes that share worktrees and one that delegates, a race with a steer, a last
 * step that depends on who won, and one over budget.
 */
export const script = `
  const child = (key, more) => ({ key, agent: "worker", task: key, toolBudget: { soft: 50, hard: 60 }, ...more });
  const run = ({ key, ...params }) => runs.run(key, params);
  const count = async () => state.set("count", ((await state.get("count")) ?? 0) + 1);

  const chain = [await run(child("plan")), await run(child("draft", { worktree: true }))];
  await count();

  const gate = 'echo ran >> "$HOME/gates"; sleep 0.3';
  const board = await runs.lanes([
    { key: "a", stages: [child("left", { worktree: true }), { key: "more", resume: "previous", task: "more" }] },
    { key: "b", stages: [child("right", { worktree: true, gate }), child("judge", { outputSchema: { type: "string" } })] },
    { key: "c", stages: [child("look", { worktree: true })] },
    { key: "d", stages: [child("boss", { agent: "boss" })] },
  ]);
  await count();

  const racers = [run(child("hare")), run(child("tortoise"))];
  await runs.steer("tortoise", "${steerText}", { mode: "follow_up" });
  const winner = await Promise.race(racers);
  emit(winner.key);
  const both = await Promise.all([...racers, run(child("after-" + winner.key))]);

  await run(child("costly"));
  const [refused] = await runs.all([child("refused")]);
  return {
    outputs: [...chain, ...both].map((result) => result.output),
    lanes: board.map((lane) => lane.state),
    count: await state.get("count"),
    refused: refused.terminalOutcome?.reason,
  };`;

/** Only the child "costly" comes near it. */
const budgetTokens = 500_000;
const usageBudget = { tokens: { hard: budgetTokens } };
export const flags = ["--usage-budget", JSON.stringify(usageBudget)];
export const agents = { "agents/boss.md": "---\ntools: subagent\n---\nYou delegate." };

export function resultFor(winner) {
  const outputs = ["plan", "draft", "hare", "tortoise", `after-${winner}`].map(answerOf);
  return { outputs, lanes: Array(4).fill("complete"), count: 2, refused: "budget_exhausted" };
}

export const sessionsInAll = 13;

/** By handoff, the tasks that leave files in it. "look" changes nothing, so its worktree must go. */
export const handoffs = { draft: ["draft"], a: ["left", "more"], b: ["right"] };
const writers = Object.values(handoffs).flat();

/** The task that a request is about. "more" goes on in the conversation of "left". */
export function taskOf({ task, messages }) {
  return messages.some(({ role, text }) => role === "user" && text === "more") ? "more" : task;
}

export const answerOf = (key) => `answer of ${key}`;

/** Enough files that an apply takes long enough to be caught halfway. */
const bulk = 40;
export const filesInAll = writers.length * 2 * (1 + bulk);

const stepsPerChild = 2;
export const filesOf = (key) => Array.from({ length: stepsPerChild }, (_, step) => `${key}-${step}.txt`);

/** How many of its tool calls the model has seen succeed. */
export function progressOf(request) {
  return request.messages.filter(
    ({ role, text }) => role === "tool" && text.trim() === `${taskOf(request)} stepped`,
  ).length;
}

/** Acts as a careful model would: it repeats a step only if it never saw that step succeed. */
export async function reply(request) {
  const key = taskOf(request);
  const file = filesOf(key)[progressOf(request)];
  await sleep(150);

  const heard = request.messages.map(({ text }) => text).join("\n");
  const hasDelegated = /^Run [0-9a-f]{12} /m.test(heard);

  if (key === "lead")
    return hasDelegated ? leadsReply(heard) : subagent({ workflowScript: script, usageBudget });
  if (key === "plan" && !heard.includes(personsAnswer)) return ask("Which one?");
  if (key === "boss" && !hasDelegated) return subagent({ agent: "worker", task: "nested" });
  if (key === "boss") return say(heard.includes(answerOf("nested")) ? answerOf(key) : "waiting");
  if (key === "judge") return handIn(answerOf(key));
  if (key === "costly") return { ...say(answerOf(key)), tokens: budgetTokens };
  // Only its answer to the steer is its last.
  if (!file)
    return say(
      key === "tortoise" && !request.messages.some(({ text }) => text === steerText)
        ? "so far"
        : answerOf(key),
    );

  const write = `for suffix in "" $(seq ${bulk}); do echo ${key} > ${file}$suffix; done`;
  return bash(`sleep 0.3; ${writers.includes(key) ? write : "true"}; echo ${key} stepped`);
}

function leadsReply(heard) {
  const [, replyTo] = [...heard.matchAll(/replyTo: "(\w+)"/g)].at(-1) ?? [];
  const hasReplied = /has your answer|already been answered/.test(heard);
  return replyTo && !hasReplied
    ? call("subagent_supervisor", { action: "reply", replyTo, message: personsAnswer })
    : say("noted");
}
