import { join } from "node:path";
import { delegationTools } from "../api/child-tools.ts";
import type { RunNotification } from "../api/notifications.ts";
import { type ChildMessage, isQuestion, questionText } from "../api/questions.ts";
import type { ChildView, RunDetail, RunView } from "../api/runs.ts";
import { lines, oneLine, plainText } from "../base/text.ts";
import type { Client } from "../client/client.ts";
import { describeHandoff, describeRun, failedChildren, resultText } from "../format/runs.ts";

// The texts that tell a lead's model about its runs. Each has a size limit, and says where the full text is.

const mostCharacters = 12_000;
const mostListed = 10;

export async function describeNotification(
  client: Client,
  run: RunView,
  notification: RunNotification,
): Promise<string> {
  const who = (child: ChildView): string => `"${child.key}" of run ${run.id}`;

  switch (notification.type) {
    case "started":
      // The user started this run, and also reads this message.
      return lines(
        `Run ${run.id} (${oneLine(run.name, 60)}) has started. Its result will follow as a message.`,
        ...run.notices,
      );
    case "ended":
      return describeResult(client, await client.call("run.get", { run: run.id }));
    case "said": {
      const { child, message } = notification;
      if (isQuestion(message)) return describeQuestion(run, child, message);
      return message.reason === "needs_attention"
        ? `${who(child)} needs attention. ${message.message} The actions status, steer, interrupt and stop accept this run id and key.`
        : `Update from ${who(child)}, which needs no reply: ${oneLine(message.message, 1000)}`;
    }
    case "answered": {
      const { child, message } = notification;
      return `The user has answered question ${message.id} from ${who(child)}: ${oneLine(message.answer?.text ?? "", 1000)}`;
    }
    case "paused":
      return plainText(
        `${who(notification.child)} is paused, and waits for the user. ${notification.child.pause?.message}`,
      );
    case "interrupted":
      return `${who(notification.child)} is still interrupted, and its run is waiting. Resume the child or stop it.`;
    case "finished": {
      const address = { run: run.id, key: notification.child.key };
      const { state, error, output = "", sessionFile } = await client.call("child.get", address);
      return `${who(notification.child)} was resumed, and is now ${state}.\n\n${truncated(error ?? output, sessionFile)}`;
    }
  }
}

export function describeStart(run: RunView): string {
  return lines(
    `Run ${run.id} (${oneLine(run.name, 60)}) is running in the background. Its result will come to you as a message, so do not poll for it or start it again. If you have nothing else to do, end your turn.`,
    `Its folder: ${run.folder}`,
    ...run.notices,
  );
}

export function describeQuestion(run: RunView, child: ChildView, question: ChildMessage): string {
  return lines(
    `"${child.key}" of run ${run.id} waits for an answer:\n`,
    `${questionText(question)}\n`,
    `Reply with ${delegationTools.replies}({ action: "reply", replyTo: "${question.id}", message }). If the decision is not yours, first ask whoever you work for. The user can also answer directly.`,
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
        ? `Not yet in the checkout: "${handoff.lane ?? key}"${id === run.id ? "" : ` of run ${id}`}, ${describeHandoff(handoff)}, ${handoff.patchPath}. The user reviews and applies it.`
        : [],
    ),
  );

  return lines(
    `Run ${run.id} (${oneLine(run.name, 60)}): ${describeRun(run, Date.now())}\n`,
    conclusion && `${truncated(conclusion, file)}\n`,
    ...[failures, handoffs, run.notices.map((notice) => oneLine(notice, 400))].flatMap(some),
    (run.state === "failed" || failures.length > 0) && fixAdvice(run),
    file && `Full text: ${file}`,
    run.workflowReceiptPath && `Receipt, with each child's output: ${run.workflowReceiptPath}`,
    mission && `Mission: ${mission.id} (${mission.status})`,
  );
}

function fixAdvice(run: RunDetail): string {
  const delegatingChild = failedChildren(run).find(({ key }) =>
    run.nested.some(({ parent }) => parent?.run === run.id && parent.key === key),
  );
  return delegatingChild
    ? `Use the action "resume" on "${delegatingChild.key}" first: that keeps the work of its own children, which "retry" would repeat.`
    : 'The action "retry" starts the run again, reuses the children that succeeded and continues the others.';
}

/** Cuts a long text. `whole` names the place that holds the full text. */
export function truncated(text: string, whole: string | undefined): string {
  const start = plainText(text.slice(0, mostCharacters)).toWellFormed();
  return text.length <= mostCharacters
    ? start
    : `${start}\n[Cut after ${mostCharacters} characters. The full text is in ${whole}]`;
}

function some(items: string[]): string[] {
  return items.length > mostListed
    ? [...items.slice(0, mostListed), `… and ${items.length - mostListed} more.`]
    : items;
}
