import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { suggest } from "../base/suggestions.ts";
import { oneLine } from "../base/text.ts";
import { usageError } from "./arguments.ts";
import { actionExample, type ToolCall } from "./call.ts";
import type { Action, Caller, ToolReply, Turn } from "./caller.ts";
import { interrupt, launch, resume, retry, steer, stop, wait } from "./controls.ts";
import { diff, doctor, list, missions, status, validate } from "./inquiries.ts";
import { buildRequest } from "./requests.ts";
import { scheduleActions } from "./schedules.ts";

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

/** Performs a call of the `subagent` tool. */
export async function perform(caller: Caller, call: ToolCall, turn: Turn): Promise<ToolReply> {
  const { action } = call;
  if (action === undefined) return launch(caller, await buildRequest(call, caller), call, turn);

  const act = Object.hasOwn(actions, action) && actions[action];
  if (!act) {
    const names = Object.keys(actions);
    const cause = `There is no action "${oneLine(action, 60)}". ${suggest(action, names)} The actions: ${names.join(", ")}.`;
    throw usageError(cause, actionExample("status"));
  }

  const reply = await act(caller, call, turn);
  return typeof reply === "string" ? { text: reply } : reply;
}
