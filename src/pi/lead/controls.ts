import { existsSync } from "node:fs";
import type { RetryRequest } from "../../api/methods.ts";
import { spendingLimits, steerParams } from "../../api/params.ts";
import { questionsOf } from "../../api/questions.ts";
import { hasEnded, hasSettled } from "../../api/runs.ts";
import { describeIssues, hasCode, messageOf } from "../../base/errors.ts";
import { newId } from "../../base/ids.ts";
import { lines, nameSome } from "../../base/text.ts";
import { describeReceipt } from "../../format/runs.ts";
import { miscall } from "../loose.ts";
import { actionExample, type ToolCall } from "./call.ts";
import type { Delegation, DelegationRequest } from "./delegation.ts";
import { status } from "./inquiries.ts";
import { optionsOf, workOf } from "./requests.ts";
import { childOf, subjectOf } from "./subjects.ts";
import { describeStart } from "./telling.ts";
import { awaitNotifications, messagesFrom, stopIfEscaped, type ToolReply, type Turn } from "./waiting.ts";

// The actions that start, wait for and change runs.

export async function launch(
  delegation: Delegation,
  order: DelegationRequest,
  call: ToolCall,
  turn: Turn,
): Promise<ToolReply> {
  const run = await delegation.start(order, "model");
  const messages = [`${run.id}.started`];
  if (call.async !== false) return { text: describeStart(run), messages };

  const waitMs = order.options.timeoutMs && Infinity;
  const notifications = await awaitNotifications(delegation, [run.id], cardFor(call, turn), waitMs);
  if (notifications) return notifications;

  // If no host can be had, the widget says so, and the run's result comes as any other does.
  stopIfEscaped(delegation, run.id).catch(() => {});
  return {
    text: `The wait for run ${run.id} was aborted. What became of the run will come to you as a message.`,
    messages,
  };
}

export async function wait(delegation: Delegation, call: ToolCall, turn: Turn): Promise<ToolReply | string> {
  const { watcher, registry } = delegation;
  const asked = call.id ? [(await subjectOf(delegation, call)).own] : registry.open;
  const runs = asked.filter((run) => watcher.awaits(run));
  if (runs.length === 0) return call.id ? status(delegation, call) : "None of your runs is at work.";

  const waitMs = typeof call.timeoutMs === "number" ? call.timeoutMs : undefined;
  return (
    (await awaitNotifications(delegation, runs, cardFor(call, turn), waitMs)) ??
    "The wait was aborted. Your runs go on."
  );
}

export async function steer(delegation: Delegation, call: ToolCall): Promise<string> {
  const params = steerParams.safeParse({ ...call, message: call.message ?? call.task });
  if (!params.success)
    throw miscall(
      `${describeIssues(params.error)}.`,
      actionExample("steer", ', message: "Keep the old route too"'),
    );

  const subject = await subjectOf(delegation, call);
  const child = childOf(subject, call, ({ state }) => !hasEnded(state));
  const [question] = questionsOf(child);

  const request = { run: subject.run.id, key: child.key, id: newId(), ...params.data };
  const receipt = await delegation.ask("child.steer", question ? { ...request, ackTimeoutMs: 1 } : request);
  if (receipt.error) throw new Error(describeReceipt(receipt));
  return lines(
    describeReceipt(receipt),
    question && `A steer is not a reply: it still waits for the answer to ${question.id}.`,
  );
}

export async function interrupt(delegation: Delegation, call: ToolCall): Promise<string> {
  const { run, child } = await subjectOf(delegation, call);
  const keys = await delegation.ask("run.interrupt", { run: run.id, key: child?.key });
  if (keys.length === 0)
    throw new Error(`Nothing there is in the middle of a turn. To end run ${run.id}, stop it.`);
  return `Interrupted ${nameSome(keys)}. The run waits until you resume or stop it.`;
}

export async function resume(
  delegation: Delegation,
  call: ToolCall,
  turn: Turn,
): Promise<ToolReply | string> {
  const subject = await subjectOf(delegation, call);
  const { run, own } = subject;
  const message = call.message ?? call.task;
  const needsChild = message !== undefined || run.state === "complete";
  const child = needsChild ? childOf(subject, call, ({ state }) => state !== "complete") : subject.child;

  const limits = spendingLimits.safeParse(call);
  if (!limits.success)
    throw miscall(`${describeIssues(limits.error)}.`, actionExample("resume", ", maxCostUsd: 10"));
  const replay = typeof call.replay === "boolean" ? call.replay : undefined;
  const request = {
    ...limits.data,
    id: newId(),
    run: run.id,
    key: child?.key,
    message,
    replay,
    isConfirmed: replay,
    env: delegation.env,
    isModel: true,
  };

  await delegation.watcher
    .follow(own, (client) => client.call("run.resume", request))
    .catch((error: unknown) => {
      if (!hasCode(error, "confirmation_needed")) throw error;
      throw new Error(
        `${messageOf(error)} Ask whoever you work for. Then call again with replay: true, or with replay: false to continue only the child.`,
      );
    });

  // The script has had this child's first answer, and the news of a nested run is for the child that started it.
  const isReplayed = (await delegation.ask("run.get", { run: run.id })).replays > run.replays;
  const isUntold = run.id !== own || (child && hasEnded(child.state) && !hasEnded(run.state) && !isReplayed);
  if (isUntold) return 'Resumed. Its answer will not come as a message: the action "status" shows it.';
  const notifications =
    call.async === false && (await awaitNotifications(delegation, [own], cardFor(call, turn)));
  return notifications || "Resumed. The result will come to you as a message.";
}

export async function stop(
  delegation: Delegation,
  call: ToolCall,
  { signal }: Turn,
): Promise<ToolReply | string> {
  const { run, own, child } = await subjectOf(delegation, call);
  const request = { run: run.id, key: child?.key };
  if (child || run.id !== own || hasSettled(run)) {
    await delegation.ask("run.stop", request);
    return hasSettled(run) ? `Run ${run.id} had already ended.` : "It is being stopped.";
  }

  // Its end is this call's result, so that it does not wake the model once more.
  const { watcher, inbox } = delegation;
  await watcher.follow(own, (client) => client.call("run.stop", request));
  const isTold = (): boolean => watcher.hasSettled(own) && inbox.hasWaking((_, source) => source === own);
  await inbox.until(() => isTold() || !watcher.awaits(own) || watcher.trouble !== undefined, signal);

  const reply = messagesFrom(delegation, [own]);
  return { ...reply, text: reply.text || "It is being stopped." };
}

export async function retry(delegation: Delegation, call: ToolCall, turn: Turn): Promise<ToolReply> {
  const { run } = await subjectOf(delegation, call);
  const { scriptPath } = run;
  const readsFileAgain = !hasSource(call) && scriptPath && existsSync(scriptPath);
  const work = await workOf(readsFileAgain ? { workflowScriptPath: scriptPath } : call, delegation.context);
  if (work && work.type !== "script")
    throw miscall("A retry takes a script, or goes without.", actionExample("retry", ", workflowScript"));

  const order = {
    run: run.id,
    source: work?.source,
    args: call.args as RetryRequest["args"],
    options: optionsOf({ ...call, fresh: undefined }),
    fresh: call.fresh === true,
  };
  return launch(delegation, order, call, turn);
}

function cardFor({ chatProgress }: ToolCall, turn: Turn): Turn {
  return chatProgress === "off" || (chatProgress as unknown) === false ? { signal: turn.signal } : turn;
}

function hasSource({ workflow, workflowScript, workflowScriptPath }: ToolCall): boolean {
  return (workflow ?? workflowScript ?? workflowScriptPath) !== undefined;
}
