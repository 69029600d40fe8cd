import { existsSync } from "node:fs";
import type { HostApi } from "../../api/methods.ts";
import { LanesError } from "../../base/errors.ts";
import { userScope } from "../../config/trust.ts";
import type { Environment } from "../../platform/environment.ts";
import type { Handlers } from "../../platform/peer.ts";
import { isRunning } from "../domain/worktree-state.ts";
import { createBranch } from "../handoffs/branch.ts";
import { awaitCleanup, clean, releaseWorktrees } from "../handoffs/cleanup.ts";
import { bringBack, discard } from "../handoffs/decisions.ts";
import {
  authorOf,
  fileSize,
  finishedCapture,
  handoffAt,
  handoffFiles,
  handoffName,
  handoffsIn,
  readFileVersion,
  useCallerEnvironment,
} from "../handoffs/review.ts";
import { retentionCutoff } from "../retention/retention.ts";
import { saveComment, sendComments, sendConflict } from "../runs/feedback.ts";
import type { Handoff } from "../state/run.ts";
import type { Services } from "../state/services.ts";
import { handoffView } from "../state/views.ts";
import { managerOf } from "../worktrees/manager.ts";
import type { Feed } from "./feed.ts";
import type { HostParts } from "./host-parts.ts";

type HandoffMethod = Extract<keyof HostApi, `handoff${string}` | `apply.${string}`>;

export function handoffHandlers(host: HostParts, feed: Feed): Pick<Handlers<HostApi>, HandoffMethod> {
  const { services, runs, controllers, applies } = host;
  const at = ({ run, key, env }: { run: string; key: string; env?: Environment }): Handoff => {
    const handoff = handoffAt(runs, { run, key });
    useCallerEnvironment(handoff, env);
    return handoff;
  };

  const sendBack =
    <Result>(send: (services: Services, handoff: Handoff) => Promise<Result>) =>
    async ({ env, ...address }: HostApi["handoff.sendComments"]["params"]): Promise<Result> => {
      const handoff = at({ ...address, env });
      const result = await send(services, handoff);
      controllers.offerEnvironment(authorOf(handoff).run, env, "user");
      return result;
    };

  return {
    async "handoff.patch"(params) {
      const handoff = at(params);
      const { revision } = params;
      // The worktree manager of a running child may be busy with a long set-up, so do not wait for it.
      if (!isRunning(handoff.child, handoff.worktree)) await managerOf(services, handoff).refresh();

      const { patchPath, changes, base: baseCommit } = finishedCapture(handoff, revision) ?? {};
      return { ...handoffView(handoff), ...(revision && { revision, patchPath, changes, baseCommit }) };
    },
    "handoff.files": (params) => handoffFiles(services, runs, params),
    "handoff.size": (params) => fileSize(at(params), params),
    "handoff.read": async (params) => ({
      base64: (await readFileVersion(at(params), params)).toString("base64"),
    }),

    "handoff.comment": ({ comment, ...address }) => saveComment(at(address), comment),
    "handoff.sendComments": sendBack(sendComments),
    "handoff.sendConflict": sendBack(sendConflict),
    "handoff.branch": async (params) => ({ commit: await createBranch(services, at(params), params) }),

    async "handoff.worktree"({ env, ...address }) {
      const handoff = at({ ...address, env });
      const { child, worktree } = handoff;
      if (!isRunning(child, worktree))
        await managerOf(services, handoff).prepare(async () => env, services.closing);
      if (existsSync(worktree.path)) return { path: worktree.path };
      throw new LanesError(
        "no_worktree",
        `"${handoffName(handoff)}" has no worktree yet. Wait until the child has started.`,
      );
    },

    "handoffs.discard"({ run, keys }) {
      const handoffs = handoffsIn(runs, run, keys, ["pending", "ready", "attention"]);
      discard(handoffs);
      return handoffs.map(handoffName);
    },
    "handoffs.bringBack"({ run, keys }) {
      const handoffs = handoffsIn(runs, run, keys, ["discarded", "superseded"]);
      bringBack(handoffs);
      return handoffs.map(handoffName);
    },
    async "handoffs.release"(addresses) {
      const handoffs = addresses.handoffs.map(at);
      await Promise.all(handoffs.map((handoff) => awaitCleanup(services, handoff)));
      return releaseWorktrees(services, handoffs);
    },

    async "handoffs.clean"({ env }) {
      const cutoff = await retentionCutoff(runs, await userScope(services.project, env));
      await applies.expire(cutoff);
      return clean(services, runs, cutoff);
    },

    "apply.start"(request) {
      feed.watchApplies([]);
      return applies.start(request);
    },
    "apply.cancel": ({ id }) => applies.cancel(id),
    "apply.resume"({ id, env }) {
      feed.watchApplies([]);
      return applies.resume(id, env);
    },
    "apply.last": () => applies.last() ?? null,
    "apply.undo": (request) => applies.undo(request),
  };
}
