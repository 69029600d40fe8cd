import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { hasEnded, type RunView } from "../../api/runs.ts";
import type { TranscriptItem } from "../../api/transcript.ts";
import { maskFor } from "../../base/secrets.ts";
import { transcriptText } from "../../format/transcript.ts";
import { Follower } from "../follow.ts";
import type { Invocation } from "../invocation.ts";

const pollMs = 100;

/** Prints a child's transcript, one page at a time. With `--json`, the output is one array of messages. */
export async function logs(
  invocation: Invocation,
  run: string,
  key: string,
  follows: boolean,
): Promise<void> {
  invocation.requireStoreForRun(run);
  const follower = new Follower(invocation, { quiet: true });
  const mask = maskFor(invocation.env);
  let [after, printed, isFollowing] = [0, 0, follows];

  const printNewItems = async (): Promise<void> => {
    for (let hasMore = true; hasMore; ) {
      const page = await follower.client.call("child.transcript", { run, key, take: "first", after });
      ({ end: after, hasMore } = page);
      for (const item of mask(page.items)) {
        const text = invocation.json ? `${printed > 0 ? "," : "["}\n${jsonOf(item)}` : transcriptText(item);
        printed++;
        if (!process.stdout.write(text)) await once(process.stdout, "drain");
      }
    }
  };
  const poll = async (): Promise<void> => {
    while (isFollowing) await sleep(pollMs).then(printNewItems);
  };

  await printNewItems();
  if (follows) {
    const isDone = ({ children }: RunView): boolean =>
      children.some((child) => child.key === key && hasEnded(child.state));
    await Promise.all([poll(), follower.follow(run, isDone).finally(() => (isFollowing = false))]);
    await printNewItems();
  }

  if (invocation.json) process.stdout.write(printed > 0 ? "\n]\n" : "[]\n");
  else if (printed === 0) console.error("It has not been given its task yet.");
}

function jsonOf({ at, role, text, calls: fullCalls, result, error }: TranscriptItem): string {
  const calls = fullCalls.map(({ name, args }) => ({ name, args }));
  return JSON.stringify({ at, role, text, calls, tool: result?.name, isError: result?.isError, error });
}
