import { endedLetterId, newsOf } from "../../protocol/letters.ts";
import { delegationTools } from "../../protocol/transcript.ts";
import type { Pause } from "../store/entries.ts";
import type { Placed } from "../store/runs.ts";
import { isPaused, isSettled, isWaiting, openQuestions, queuedSteers } from "../store/state.ts";
import { runView } from "../store/view.ts";
import { toolsOf } from "./command.ts";
import { providerPause } from "./holds.ts";

/** What keeps a child from having finished, beside its own turn. */
export type Awaited =
  /** Its own runs have news that it has yet to read. */
  | { type: "news" }
  /** It can do nothing until others have. With a pause, those others wait for the user or for a provider. */
  | { type: "others"; pause?: Pause };

const question: Pause = { cause: "question", message: "It waits for the answer to its question." };
const nested: Pause = { cause: "nested", message: "It waits for runs of its own, which are paused." };

export function awaitedBy({ run, child }: Placed): Awaited | undefined {
  if (openQuestions(child).length > 0) return { type: "others", pause: question };
  if (child.delegations.length === 0) return undefined;

  const own = run.nested([child]);
  const canReply = toolsOf(child.plan)?.includes(delegationTools.replies) ?? false;
  const news = own
    .filter(
      (each) =>
        !isSettled(each.state) ||
        !child.consumed.has(endedLetterId({ id: each.id, replays: each.state.replays })),
    )
    .flatMap((each) => newsOf(runView(each), { canReply, isUnattended: true }));
  if (news.some(({ id, wakes }) => wakes && !child.consumed.has(id))) return { type: "news" };

  const live = own.filter(({ state }) => !isSettled(state));
  if (live.length === 0) return undefined;
  if (queuedSteers(child).length > 0) return { type: "news" };
  if (!live.every(({ state }) => isWaiting(state))) return { type: "others" };
  return { type: "others", pause: live.every(({ state }) => isPaused(state)) ? nested : providerPause };
}
