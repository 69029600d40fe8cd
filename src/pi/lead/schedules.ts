import { catchUp, timingRequest } from "../../api/params.ts";
import { localZone, type ScheduleView } from "../../api/schedules.ts";
import { describeIssues } from "../../base/errors.ts";
import { newId } from "../../base/ids.ts";
import { oneLine } from "../../base/text.ts";
import { describeSchedule } from "../../format/schedules.ts";
import { asText, miscall } from "../loose.ts";
import type { ToolCall } from "./call.ts";
import type { Delegation } from "./delegation.ts";
import { requestOf } from "./requests.ts";
import { describeStart } from "./telling.ts";
import type { ToolReply } from "./waiting.ts";

// The actions on schedules, under pi-subagents' names.

const example =
  'subagent({ action: "schedule.create", every: "6h", workflow: "review", args: { task: "…" } })';

function row(schedule: ScheduleView): string {
  return oneLine(`${schedule.id} ${schedule.name}: ${describeSchedule(schedule)}`, 600);
}

/** What a child starts must end with it, and count against its budgets. */
function checkIsLead({ leadContext }: Delegation): void {
  if (!("lead" in leadContext.identity()))
    throw new Error("Schedules are not for a child. Ask your supervisor.");
}

function scheduleIn(delegation: Delegation, { action, id, name }: ToolCall): string {
  checkIsLead(delegation);
  const word = id ?? asText(name);
  if (word) return word;
  throw miscall("id is missing.", `subagent({ action: "${action}", id: "3fa9c2d41b07" })`);
}

async function create(delegation: Delegation, given: ToolCall): Promise<string> {
  const { at, every, cron, timezone = localZone(), name, id, catchUp: policy, overlap, ...call } = given;
  checkIsLead(delegation);

  const when = timingRequest.safeParse({ at, every, cron, zone: timezone });
  const catching = catchUp.optional().safeParse(policy);
  if (!when.success) throw miscall(`${describeIssues(when.error)}.`, example);
  if (!catching.success) throw miscall(`catchUp ${describeIssues(catching.error)}.`, example);
  if (overlap !== undefined && overlap !== "skip")
    throw miscall("A schedule never overlaps itself.", example);

  const request = {
    ...(await requestOf(call, delegation.context)),
    ...delegation.credentials("model"),
    id: newId(),
    name: asText(name) ?? id,
    when: when.data,
    catchUp: catching.data,
  };
  const schedule = await delegation.watcher.using((client) =>
    delegation.trusting(client, () => client.call("schedule.add", request)),
  );
  return `${row(schedule)}\nIts runs do not report to you. The person sees them, and "schedule.list" names the last.`;
}

async function list(delegation: Delegation): Promise<string> {
  checkIsLead(delegation);
  return (await delegation.ask("schedule.list", {})).map(row).join("\n") || "This project has no schedule.";
}

async function pause(delegation: Delegation, call: ToolCall): Promise<string> {
  return row(await delegation.ask("schedule.pause", { schedule: scheduleIn(delegation, call) }));
}

async function resume(delegation: Delegation, call: ToolCall): Promise<string> {
  const request = { schedule: scheduleIn(delegation, call), env: delegation.env };
  return row(await delegation.ask("schedule.resume", request));
}

async function remove(delegation: Delegation, call: ToolCall): Promise<string> {
  const { id, name } = await delegation.ask("schedule.remove", { schedule: scheduleIn(delegation, call) });
  return `Removed schedule ${id} (${name}).`;
}

/** This one run is the lead's, and reports to it. */
async function run(delegation: Delegation, call: ToolCall): Promise<ToolReply> {
  const request = { schedule: scheduleIn(delegation, call), id: newId(), env: delegation.env };
  const started = await delegation.watcher.follow(request.id, (client) =>
    client.call("schedule.run", request),
  );
  return { text: describeStart(started), messages: [`${started.id}.started`] };
}

export const scheduleActions = {
  "schedule.create": create,
  "schedule.list": list,
  "schedule.pause": pause,
  "schedule.resume": resume,
  "schedule.run": run,
  "schedule.delete": remove,
};
