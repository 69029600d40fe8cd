import { existsSync } from "node:fs";
import type { RetryRequest } from "../api/methods.ts";
import { spendingLimits, steerParams } from "../api/params.ts";
import { questionsOf } from "../api/questions.ts";
import { hasEnded, hasSettled } from "../api/runs.ts";
import { describeIssues, hasCode, messageOf } from "../base/errors.ts";
import { newId } from "../base/ids.ts";
import { lines, nameSome } from "../base/text.ts";
import { describeReceipt } from "../format/runs.ts";
import { usageError } from "./arguments.ts";
import { actionExample, type ToolCall } from "./call.ts";
import type { Caller, DelegationRequest, ToolReply, Turn } from "./caller.ts";
import { status } from "./inquiries.ts";
import { describeStart } from "./messages.ts";
import { loadWorkflow, optionsOf } from "./requests.ts";
import { chooseChild, findTarget } from "./targets.ts";
import { awaitNotifications, messagesFrom } from "./waiting.ts";

export async function launch(
  caller: Caller,
  request: DelegationRequest,
  call: ToolCall,
  turn: Turn,
): Promise<ToolReply> {
  const run = await caller.start(request, "model");
  const messages = [`${run.id}.started`];
  if (call.async !== false) return { text: describeStart(run), messages };

  const waitMs = request.options.timeoutMs && Infinity;
  const notifications = await awaitNotifications(caller, [run.id], cardFor(call, turn), waitMs);
  if (notifications) return notifications;

  caller.onWaitAborted(run.id);
  return {
    text: `The wait for run ${run.id} was aborted. The outcome of the run will come to you as a message.`,
    messages,
  };
}

export async function wait(caller: Caller, call: ToolCall, turn: Turn): Promise<ToolReply | string> {
  const { watcher, registry } = caller;
  const asked = call.id ? [(await findTarget(caller, call)).own] : registry.open;
  const runs = asked.filter((run) => watcher.awaits(run));
  if (runs.length === 0) return call.id ? status(caller, call) : "None of your runs is running.";

  const waitMs = typeof call.timeoutMs === "number" ? call.timeoutMs : undefined;
  return (
    (await awaitNotifications(caller, runs, cardFor(call, turn), waitMs)) ??
    "The wait was aborted. Your runs continue."
  );
}

export async function steer(caller: Caller, call: ToolCall): Promise<string> {
  const params = steerParams.safeParse({ ...call, message: call.message ?? call.task });
  const example = actionExample("steer", ', message: "Keep the old route too"');
  if (!params.success) throw usageError(`${describeIssues(params.error)}.`, example);

  const target = await findTarget(caller, call);
  const child = chooseChild(target, call, ({ state }) => !hasEnded(state));
  const [question] = questionsOf(child);

  const request = { run: target.run.id, key: child.key, id: newId(), ...params.data };
  const receipt = await caller.watcher.call(
    "child.steer",
    question ? { ...request, ackTimeoutMs: 1 } : request,
  );
  if (receipt.error) throw new Error(describeReceipt(receipt));
  return lines(
    describeReceipt(receipt),
    question && `A steer is not a reply: the child still waits for the answer to ${question.id}.`,
  );
}

export async function interrupt(caller: Caller, call: ToolCall): Promise<string> {
  const { run, child } = await findTarget(caller, call);
  const keys = await caller.watcher.call("run.interrupt", { run: run.id, key: child?.key });
  if (keys.length === 0)
    throw new Error(`No child is in the middle of a turn. To end run ${run.id}, stop it.`);
  return `Interrupted ${nameSome(keys)}. The run waits until you resume or stop it.`;
}

export async function resume(caller: Caller, call: ToolCall, turn: Turn): Promise<ToolReply | string> {
  const target = await findTarget(caller, call);
  const { run, own } = target;
  const message = call.message ?? call.task;
  const needsChild = message !== undefined || run.state === "complete";
  const child = needsChild ? chooseChild(target, call, ({ state }) => state !== "complete") : target.child;

  const limits = spendingLimits.safeParse(call);
  if (!limits.success)
    throw usageError(`${describeIssues(limits.error)}.`, actionExample("resume", ", maxCostUsd: 10"));
  const replay = typeof call.replay === "boolean" ? call.replay : undefined;
  const request = {
    ...limits.data,
    id: newId(),
    run: run.id,
    key: child?.key,
    message,
    replay,
    isConfirmed: replay,
    env: caller.env,
    isModel: true,
  };

  await caller.watcher
    .follow(own, (client) => client.call("run.resume", request))
    .catch((error: unknown) => {
      if (!hasCode(error, "confirmation_needed")) throw error;
      throw new Error(
        `${messageOf(error)} Ask whoever you work for. Then call again with replay: true, or with replay: false to continue only the child.`,
        { cause: error },
      );
    });

  // No message follows in two cases: the script has already received this child's first answer, or the run is nested,
  // so that its messages go to the child that started it.
  const isReplayed = (await caller.watcher.call("run.get", { run: run.id })).replays > run.replays;
  const sendsNoMessage =
    run.id !== own || (child && hasEnded(child.state) && !hasEnded(run.state) && !isReplayed);
  if (sendsNoMessage) return 'Resumed. The answer will not come as a message: the action "status" shows it.';
  const notifications =
    call.async === false && (await awaitNotifications(caller, [own], cardFor(call, turn)));
  return notifications || "Resumed. The result will come to you as a message.";
}

export async function stop(caller: Caller, call: ToolCall, { signal }: Turn): Promise<ToolReply | string> {
  const { run, own, child } = await findTarget(caller, call);
  const request = { run: run.id, key: child?.key };
  if (child || run.id !== own || hasSettled(run)) {
    await caller.watcher.call("run.stop", request);
    return hasSettled(run) ? `Run ${run.id} had already ended.` : "It is being stopped.";
  }

  // This call returns the run's result, so that no message wakes the model again.
  const { watcher, inbox } = caller;
  await watcher.follow(own, (client) => client.call("run.stop", request));
  const hasResult = (): boolean =>
    watcher.hasSettled(own) && inbox.hasWakingMessage((_, source) => source === own);
  await inbox.until(() => hasResult() || !watcher.awaits(own) || watcher.hostError !== undefined, signal);

  const reply = messagesFrom(caller, [own]);
  return { ...reply, text: reply.text || "It is being stopped." };
}

export async function retry(caller: Caller, call: ToolCall, turn: Turn): Promise<ToolReply> {
  const { run } = await findTarget(caller, call);
  const { scriptPath } = run;
  const hasSource = (call.workflow ?? call.workflowScript ?? call.workflowScriptPath) !== undefined;
  const readsFileAgain = !hasSource && scriptPath && existsSync(scriptPath);
  const work = await loadWorkflow(readsFileAgain ? { workflowScriptPath: scriptPath } : call, caller);
  if (work && work.type !== "script")
    throw usageError(
      "A retry accepts only a script. Omit it to run the same work again.",
      actionExample("retry", ", workflowScript"),
    );

  const request = {
    run: run.id,
    source: work?.source,
    args: call.args as RetryRequest["args"],
    options: optionsOf({ ...call, fresh: undefined }),
    fresh: call.fresh === true,
  };
  return launch(caller, request, call, turn);
}

function cardFor({ chatProgress }: ToolCall, turn: Turn): Turn {
  return chatProgress === "off" || (chatProgress as unknown) === false ? { signal: turn.signal } : turn;
}
