import type { SteerParams } from "../../protocol/params.ts";
import { questionsIn } from "../../protocol/questions.ts";
import { hasEnded, type RunView } from "../../protocol/runs.ts";
import { newId } from "../../protocol/starting.ts";
import { describeReceipt } from "../../protocol/wording.ts";
import { Follower } from "../follow.ts";
import type { Invocation } from "../invocation.ts";
import { describeDetail } from "./status.ts";

/** Returns once what it stopped is gone. */
export async function stop(invocation: Invocation, run: string, key: string | undefined): Promise<number> {
  invocation.requireRuns(run);
  const follower = new Follower(invocation, { quiet: true });
  await follower.client.call("run.stop", { run, key });

  const isStopped = ({ state, children }: RunView): boolean =>
    (key !== undefined || hasEnded(state)) &&
    children.every((child) => (key ?? child.key) !== child.key || (hasEnded(child.state) && !child.pid));

  const stopped = await follower.follow(run, isStopped);
  invocation.answer(stopped, () => describeDetail(stopped));
  return 0;
}

export async function resume(
  invocation: Invocation,
  run: string,
  key?: string,
  message?: string,
): Promise<number> {
  invocation.requireRuns(run);
  const client = invocation.connect();
  await client.call("run.resume", { run, key, message, env: invocation.env });

  const resumed = await client.call("run.get", { run });
  invocation.answer(resumed, () => [
    ...questionsIn(resumed).map(({ id, key }) => `${key} waits for an answer: pi-lanes answer ${id} "…"`),
    `Resumed. To follow it: pi-lanes wait ${resumed.id}`,
  ]);
  return 0;
}

export async function steer(
  invocation: Invocation,
  run: string,
  key: string,
  params: SteerParams,
): Promise<number> {
  invocation.requireRuns(run);
  const receipt = await invocation.connect().call("child.steer", { run, key, id: newId(), ...params });

  invocation.answer(receipt, () => [describeReceipt(receipt)]);
  return receipt.state === "queued" || receipt.state === "delivered" ? 0 : 1;
}
