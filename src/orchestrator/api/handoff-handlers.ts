import { existsSync } from "node:fs";
import type { HostApi } from "../../protocol/api.ts";
import { LanesError } from "../../protocol/errors.ts";
import type { Handlers } from "../../protocol/peer.ts";
import { personalScope } from "../agents/trust.ts";
import { clean, releaseWorktrees, seenOff } from "../handoffs/cleanup.ts";
import { bringBack, createBranch, discard } from "../handoffs/decisions.ts";
import { authorOf, saveComment, sendComments, sendConflict } from "../handoffs/feedback.ts";
import {
  finishedCapture,
  handoffAt,
  handoffFiles,
  handoffName,
  handoffsIn,
  objectSize,
  readObject,
} from "../handoffs/review.ts";
import { retentionCutoff } from "../retention.ts";
import type { Services } from "../services.ts";
import type { Handoff } from "../store/runs.ts";
import { handoffView } from "../store/view.ts";
import { isAtWork } from "../store/worktree-state.ts";
import { keeperOf } from "../worktrees/keeper.ts";
import type { Feed } from "./feed.ts";
import type { HostParts } from "./host-parts.ts";

type HandoffMethod = Extract<keyof HostApi, `handoff${string}` | `apply.${string}`>;

/** The part of the API that is about handoffs. */
export function handoffHandlers(host: HostParts, feed: Feed): Pick<Handlers<HostApi>, HandoffMethod> {
  const { services, runs, drivers, applies } = host;
  const at = (address: { run: string; key: string }): Handoff => handoffAt(runs, address);
  const keysOf = (handoffs: Handoff[]): string[] => handoffs.map(handoffName);

  const sendBack =
    <Result>(send: (services: Services, handoff: Handoff) => Promise<Result>) =>
    async ({ env, ...address }: HostApi["handoff.sendComments"]["params"]): Promise<Result> => {
      const handoff = at(address);
      const result = await send(services, handoff);
      drivers.offerEnvironment(authorOf(handoff).run, env, "person");
      return result;
    };

  return {
    "handoff.patch"(address) {
      const handoff = at(address);
      finishedCapture(handoff);
      return handoffView(handoff);
    },
    "handoff.files": (params) => handoffFiles(services, runs, params),
    "handoff.size": ({ object, ...address }) => objectSize(at(address), object),
    "handoff.read": async ({ object, ...address }) => ({
      base64: (await readObject(at(address), object)).toString("base64"),
    }),

    "handoff.comment": ({ comment, ...address }) => saveComment(at(address), comment),
    "handoff.sendComments": sendBack(sendComments),
    "handoff.sendConflict": sendBack(sendConflict),
    "handoff.branch": async ({ name, ...address }) => ({ commit: await createBranch(at(address), name) }),

    async "handoff.worktree"({ env, ...address }) {
      const handoff = at(address);
      const { child, worktree } = handoff;
      if (!isAtWork(child, worktree))
        await keeperOf(services, handoff).prepare(async () => env, services.closing);
      if (existsSync(worktree.path)) return { path: worktree.path };
      throw new LanesError("refused", `"${handoffName(handoff)}" has no worktree yet. Wait for it to start.`);
    },

    "handoffs.discard"({ run, keys }) {
      const handoffs = handoffsIn(runs, run, keys, ["pending", "ready", "attention"]);
      discard(handoffs);
      return keysOf(handoffs);
    },
    "handoffs.bringBack"({ run, keys }) {
      const handoffs = handoffsIn(runs, run, keys, ["discarded"]);
      bringBack(handoffs);
      return keysOf(handoffs);
    },
    async "handoffs.release"(addresses) {
      const handoffs = addresses.handoffs.map(at);
      await Promise.all(handoffs.map((handoff) => seenOff(services, handoff)));
      return releaseWorktrees(services, handoffs);
    },

    async "handoffs.clean"({ env }) {
      const cutoff = await retentionCutoff(runs, await personalScope(services.project, env));
      await applies.expire(cutoff);
      return clean(services, runs, cutoff);
    },

    "apply.start"(request) {
      feed.watchApplies([]);
      return applies.start(request);
    },
    "apply.cancel": ({ id }) => applies.cancel(id),
    "apply.last": () => applies.last() ?? null,
    "apply.undo": ({ id }) => applies.undo(id),
  };
}
