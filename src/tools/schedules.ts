import { catchUp, timingRequest } from "../api/params.ts";
import { localZone, type ScheduleView } from "../api/schedules.ts";
import { describeIssues } from "../base/errors.ts";
import { newId } from "../base/ids.ts";
import { oneLine } from "../base/text.ts";
import { describeSchedule } from "../format/schedules.ts";
import { asText, usageError } from "./arguments.ts";
import { actionExample, type ToolCall } from "./call.ts";
import type { Action, Caller } from "./caller.ts";
import { describeStart } from "./messages.ts";
import { buildRequest } from "./requests.ts";

// The schedule actions use the same names as in pi-subagents.

const example =
  'subagent({ action: "schedule.create", every: "6h", workflow: "review", args: { task: "…" } })';

function row(schedule: ScheduleView): string {
  return oneLine(`${schedule.id} ${schedule.name}: ${describeSchedule(schedule)}`, 600);
}

/** Refuses a child, because whatever a child starts must end with that child and count against its budgets. */
function checkIsLead({ isLead }: Caller): void {
  if (!isLead) throw new Error("A child cannot use schedules. Ask your supervisor.");
}

function scheduleIn(caller: Caller, { action = "", id, name }: ToolCall): string {
  checkIsLead(caller);
  const word = id ?? asText(name);
  if (word) return word;
  throw usageError("id is missing.", actionExample(action));
}

async function create(caller: Caller, given: ToolCall): Promise<string> {
  const { at, every, cron, timezone = localZone(), name, id, catchUp: policy, overlap, ...call } = given;
  checkIsLead(caller);

  const when = timingRequest.safeParse({ at, every, cron, zone: timezone });
  const catchUpPolicy = catchUp.optional().safeParse(policy);
  if (!when.success) throw usageError(`${describeIssues(when.error)}.`, example);
  if (!catchUpPolicy.success) throw usageError(`catchUp ${describeIssues(catchUpPolicy.error)}.`, example);
  if (overlap !== undefined && overlap !== "skip")
    throw usageError('The runs of a schedule never overlap, so overlap can only be "skip".', example);

  const request = {
    ...(await buildRequest(call, caller)),
    ...caller.credentials("model"),
    id: newId(),
    name: asText(name) ?? id,
    when: when.data,
    catchUp: catchUpPolicy.data,
  };
  const schedule = await caller.watcher.using((client) =>
    caller.withTrust(client, () => client.call("schedule.add", request)),
  );
  return `${row(schedule)}\nIts runs do not report to you. The user sees them, and "schedule.list" names the latest run.`;
}

export const scheduleActions: Record<string, Action> = {
  "schedule.create": create,
  "schedule.list": async (caller) => {
    checkIsLead(caller);
    const schedules = await caller.watcher.call("schedule.list", {});
    return schedules.map(row).join("\n") || "This project has no schedule.";
  },
  "schedule.pause": async (caller, call) =>
    row(await caller.watcher.call("schedule.pause", { schedule: scheduleIn(caller, call) })),
  "schedule.resume": async (caller, call) => {
    const request = { schedule: scheduleIn(caller, call), env: caller.env };
    return row(await caller.watcher.call("schedule.resume", request));
  },
  // Unlike the runs that the schedule starts by itself, this run belongs to the lead and reports to it.
  "schedule.run": async (caller, call) => {
    const request = { schedule: scheduleIn(caller, call), id: newId(), env: caller.env };
    const started = await caller.watcher.follow(request.id, (client) => client.call("schedule.run", request));
    return { text: describeStart(started), messages: [`${started.id}.started`] };
  },
  "schedule.delete": async (caller, call) => {
    const { id, name } = await caller.watcher.call("schedule.remove", { schedule: scheduleIn(caller, call) });
    return `Removed schedule ${id} (${name}).`;
  },
};
