import type { SteerParams } from "../../api/params.ts";
import { questionsIn, questionText } from "../../api/questions.ts";
import { type ChildView, hasEnded, type RunView } from "../../api/runs.ts";
import { hasCode, LanesError, messageOf } from "../../base/errors.ts";
import { newId } from "../../base/ids.ts";
import { plainText } from "../../base/text.ts";
import { describeReceipt } from "../../format/runs.ts";
import { askYesOrNo, canAsk } from "../ask.ts";
import { Follower } from "../follow.ts";
import type { Invocation } from "../invocation.ts";
import { describeDetail } from "./status.ts";

/** Stops a run or a child, and returns once its processes have ended. */
export async function stop(invocation: Invocation, run: string, key: string | undefined): Promise<void> {
  invocation.requireStoreForRun(run);
  const follower = new Follower(invocation, { quiet: true });
  await follower.client.call("run.stop", { run, key });

  const isTarget = (child: ChildView): boolean => key === undefined || child.key === key;
  const isStopped = ({ state, children }: RunView): boolean =>
    (key !== undefined || hasEnded(state)) &&
    children.filter(isTarget).every((child) => hasEnded(child.state) && !child.pid);

  const stopped = await follower.follow(run, isStopped);
  invocation.print(stopped, () => describeDetail(stopped));
}

export async function pause(invocation: Invocation, run: string, key: string | undefined): Promise<void> {
  const client = invocation.connectForRun(run);
  await client.call("run.pause", { run, key });

  const paused = await client.call("run.get", { run });
  const resuming = ["pi-lanes resume", paused.id, key].filter(Boolean).join(" ");
  invocation.print(paused, () => [`Pausing before the next request to the model. To continue: ${resuming}`]);
}

interface ResumeFlags {
  maxCost?: number;
  maxTokens?: number;
  yes?: boolean;
  /** This is false with `--no-replay`: only the child continues, and the script does not run again. */
  replay?: boolean;
}

export async function resume(
  invocation: Invocation,
  target: { run: string; key?: string; message?: string },
  { maxCost: maxCostUsd, maxTokens, yes, replay }: ResumeFlags,
): Promise<void> {
  const { run } = target;
  const client = invocation.connectForRun(run);
  const request = { ...target, id: newId(), maxCostUsd, maxTokens, replay, env: invocation.env };

  await client.call("run.resume", { ...request, isConfirmed: yes }).catch(async (error: unknown) => {
    if (!hasCode(error, "confirmation_needed")) throw error;
    if (!canAsk()) {
      const isAboutReplay = /\breplays\b/.test(messageOf(error));
      const advice = `Add --yes to go ahead${isAboutReplay ? ", or --no-replay to continue the child and leave the script as it is" : ""}.`;
      throw new LanesError("confirmation_needed", `${messageOf(error)} ${advice}`, error);
    }
    if (!(await askYesOrNo(`${messageOf(error)} Go ahead?`)))
      throw new LanesError("cancelled", "Nothing was resumed.");
    await client.call("run.resume", { ...request, isConfirmed: true });
  });

  const resumed = await client.call("run.get", { run });
  invocation.print(resumed, () => [
    ...questionsIn(resumed).map(({ id, key }) => `${key} waits for an answer: pi-lanes answer ${id} "…"`),
    `Resumed. To follow it: pi-lanes wait ${resumed.id}`,
  ]);
}

export async function steer(
  invocation: Invocation,
  run: string,
  key: string,
  params: SteerParams,
): Promise<number> {
  const receipt = await invocation
    .connectForRun(run)
    .call("child.steer", { run, key, id: newId(), ...params });

  invocation.print(receipt, () => [describeReceipt(receipt)]);
  return receipt.state === "queued" || receipt.state === "delivered" ? 0 : 1;
}

export async function questions(invocation: Invocation): Promise<void> {
  const open = (await invocation.connectIfStore()?.call("questions.list", {})) ?? [];

  invocation.print(open, () => [
    ...open.map((each) =>
      plainText(`${each.id}  ${each.key} of run ${each.run} asks:\n${questionText(each)}\n`),
    ),
    open.length > 0 ? `To answer: pi-lanes answer ${open[0]?.id} "…"` : "No question is open.",
  ]);
}

export async function answer(invocation: Invocation, id: string, words: string[]): Promise<void> {
  const client = invocation.connectFor(`question "${id}"`);
  const request = { id, text: words.join(" "), by: "person", env: invocation.env } as const;
  const question = await client.call("question.answer", request);
  invocation.print(question, () => [`Answered. To follow it: pi-lanes wait ${question.run}`]);
}
