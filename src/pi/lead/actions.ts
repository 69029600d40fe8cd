import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { suggest } from "../../base/suggestions.ts";
import { oneLine } from "../../base/text.ts";
import { miscall } from "../loose.ts";
import { actionExample, type ToolCall } from "./call.ts";
import { interrupt, launch, resume, retry, steer, stop, wait } from "./controls.ts";
import type { Delegation } from "./delegation.ts";
import { diff, doctor, list, missions, status, validate } from "./inquiries.ts";
import { requestOf } from "./requests.ts";
import { scheduleActions } from "./schedules.ts";
import type { ToolReply, Turn } from "./waiting.ts";

type Action = (delegation: Delegation, call: ToolCall, turn: Turn) => Promise<ToolReply | string>;

const actions: Record<string, Action> = {
  validate,
  list,
  status,
  wait,
  steer,
  interrupt,
  resume,
  stop,
  retry,
  diff,
  doctor,
  guide: ({ leadContext }) => readFile(join(leadContext.packageFolder, "resources", "guide.md"), "utf8"),
  "mission.list": missions,
  "mission.show": missions,
  ...scheduleActions,
};

/** Does what a call of `subagent` asks. */
export async function perform(delegation: Delegation, call: ToolCall, turn: Turn): Promise<ToolReply> {
  const { action } = call;
  if (action === undefined) return launch(delegation, await requestOf(call, delegation.context), call, turn);

  const act = Object.hasOwn(actions, action) && actions[action];
  if (!act) {
    const names = Object.keys(actions);
    const cause = `There is no action "${oneLine(action, 60)}". ${suggest(action, names)} The actions: ${names.join(", ")}.`;
    throw miscall(cause, actionExample("status"));
  }

  const reply = await act(delegation, call, turn);
  return typeof reply === "string" ? { text: reply } : reply;
}
