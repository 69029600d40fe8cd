import { join } from "node:path";
import { delegationTools } from "../../api/child-tools.ts";
import type { RunNotification } from "../../api/notifications.ts";
import { type ChildMessage, isQuestion, questionText } from "../../api/questions.ts";
import type { ChildView, RunDetail, RunView } from "../../api/runs.ts";
import { lines, oneLine, plainText } from "../../base/text.ts";
import type { Client } from "../../client/client.ts";
import { describeHandoff, describeRun, failedChildren, resultText } from "../../format/runs.ts";

// What a lead's model is told of its runs. All of it is bounded, and says where the rest is.

const mostCharacters = 12_000;
const mostListed = 10;

export async function tell(client: Client, run: RunView, notifications: RunNotification): Promise<string> {
  const who = (child: ChildView): string => `"${child.key}" of run ${run.id}`;

  switch (notifications.type) {
    case "started":
      // The person started it, and reads this too.
      return lines(
        `Run ${run.id} (${oneLine(run.name, 60)}) has started. Its result will follow as a message.`,
        ...run.notices,
      );
    case "ended":
      return describeResult(client, await client.call("run.get", { run: run.id }));
    case "said": {
      const { child, message } = notifications;
      if (isQuestion(message)) return describeQuestion(run, child, message);
      return message.reason === "needs_attention"
        ? `${who(child)} needs attention. ${message.message} The actions status, steer, interrupt and stop take its id and key.`
        : `Update from ${who(child)}, which needs no reply: ${oneLine(message.message, 1000)}`;
    }
    case "answered": {
      const { child, message } = notifications;
      return `The person has answered question ${message.id} from ${who(child)}: ${oneLine(message.answer?.text ?? "", 1000)}`;
    }
    case "paused":
      return plainText(
        `${who(notifications.child)} is paused, and waits for the user. ${notifications.child.pause?.message}`,
      );
    case "interrupted":
      return `${who(notifications.child)} is still interrupted, and its run waits for that. Resume it or stop it.`;
    case "finished": {
      const address = { run: run.id, key: notifications.child.key };
      const { state, error, output = "", sessionFile } = await client.call("child.get", address);
      return `${who(notifications.child)} was resumed, and is now ${state}.\n\n${bounded(error ?? output, sessionFile)}`;
    }
  }
}

export function describeStart(run: RunView): string {
  return lines(
    `Run ${run.id} (${oneLine(run.name, 60)}) is at work in the background. Its result will come to you as a message, so do not poll for it or start it again. If you have nothing else to do, end your turn.`,
    `Its folder: ${run.folder}`,
    ...run.notices,
  );
}

export function describeQuestion(run: RunView, child: ChildView, question: ChildMessage): string {
  return lines(
    `"${child.key}" of run ${run.id} waits for an answer:\n`,
    `${questionText(question)}\n`,
    `Reply with ${delegationTools.replies}({ action: "reply", replyTo: "${question.id}", message }). If it is not yours to decide, ask whoever you work for first. The person can also answer it themselves.`,
  );
}

export async function describeResult(client: Client, run: RunDetail): Promise<string> {
  const [mission] = run.missionId ? await client.call("missions.list", { id: run.missionId, limit: 1 }) : [];
  const file = run.state === "stopped" ? undefined : join(run.folder, "result.md");
  const conclusion = [run.error, run.result === null ? "" : resultText(run.result)]
    .filter(Boolean)
    .join("\n\n");

  const failures = failedChildren(run)
    .filter(({ error = "" }) => !run.error?.includes(error))
    .map(({ key, error = "" }) => `"${key}" failed: ${oneLine(error, 400)}`);
  const handoffs = [run, ...run.nested].flatMap(({ id, children }) =>
    children.flatMap(({ key, handoff }) =>
      handoff?.state === "ready" || handoff?.state === "attention"
        ? `Not yet in the checkout: "${handoff.lane ?? key}"${id === run.id ? "" : ` of run ${id}`}, ${describeHandoff(handoff)}, ${handoff.patchPath}. The person reviews and applies it.`
        : [],
    ),
  );

  return lines(
    `Run ${run.id} (${oneLine(run.name, 60)}): ${describeRun(run, Date.now())}\n`,
    conclusion && `${bounded(conclusion, file)}\n`,
    ...[failures, handoffs, run.notices.map((notice) => oneLine(notice, 400))].flatMap(some),
    (run.state === "failed" || failures.length > 0) && fixAdvice(run),
    file && `Full text: ${file}`,
    run.workflowReceiptPath && `Receipt, with each child's output: ${run.workflowReceiptPath}`,
    mission && `Mission: ${mission.id} (${mission.status})`,
  );
}

function fixAdvice(run: RunDetail): string {
  const boss = failedChildren(run).find(({ key }) =>
    run.nested.some(({ parent }) => parent?.run === run.id && parent.key === key),
  );
  return boss
    ? `Use the action "resume" on "${boss.key}" first: it keeps what its own children did, which "retry" would have done again.`
    : 'The action "retry" runs it again, reuses what succeeded and continues what did not.';
}

/** `whole` names where the rest is. */
export function bounded(text: string, whole: string | undefined): string {
  const start = plainText(text.slice(0, mostCharacters)).toWellFormed();
  return text.length <= mostCharacters
    ? start
    : `${start}\n[Cut after ${mostCharacters} characters. The whole is in ${whole}]`;
}

function some(items: string[]): string[] {
  return items.length > mostListed
    ? [...items.slice(0, mostListed), `… and ${items.length - mostListed} more.`]
    : items;
}
