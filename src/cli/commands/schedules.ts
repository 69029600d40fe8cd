import { localZone, type ScheduleView } from "../../api/schedules.ts";
import { newId } from "../../base/ids.ts";
import type { Client } from "../../client/client.ts";
import { parseTiming } from "../../config/timing.ts";
import { describeSchedule, scheduleText } from "../../format/schedules.ts";
import { bareEnvironment } from "../../platform/environment.ts";
import type { Invocation } from "../invocation.ts";
import { askingForTrust, readRequest } from "../request.ts";
import type { RunFlags } from "../run-flags.ts";
import { table } from "../table.ts";

interface ScheduleFlags extends RunFlags {
  at?: string;
  every?: string;
  cron?: string;
  timezone?: string;
  name?: string;
  catchUp?: ScheduleView["catchUp"];
}

function rows(schedules: ScheduleView[]): string[] {
  return table(schedules.map((each) => [each.id, each.name, describeSchedule(each)]));
}

/** Connects without passing our environment to a new host, because that environment is for one schedule. */
function connect(invocation: Invocation): Client {
  return invocation.connect({ serveEnvironment: bareEnvironment(invocation.env) });
}

export async function addSchedule(
  invocation: Invocation,
  operands: string[],
  flags: ScheduleFlags,
): Promise<void> {
  const { at, every, cron, timezone: zone = localZone(), name, catchUp } = flags;
  const when = { at, every, cron, zone };
  // Reject an invalid time before a host is started for the request.
  parseTiming(when, Date.now());

  const request = { ...(await readRequest(invocation, operands, flags)), id: newId(), name, when, catchUp };
  const client = connect(invocation);
  const schedule = await askingForTrust(invocation, client, () => client.call("schedule.add", request));
  invocation.print(schedule, () => rows([schedule]));
}

export async function listSchedules(invocation: Invocation): Promise<void> {
  const all = (await invocation.connectIfStore()?.call("schedule.list", {})) ?? [];
  invocation.print(all, () =>
    all.length > 0 ? rows(all) : ['No schedules yet. See "pi-lanes schedule add --help".'],
  );
}

export async function showSchedule(invocation: Invocation, schedule: string): Promise<void> {
  const found = await invocation.connectFor(`schedule "${schedule}"`).call("schedule.get", { schedule });
  invocation.print(found, () => [scheduleText(found)]);
}

export async function changeSchedule(
  invocation: Invocation,
  change: "pause" | "resume" | "remove",
  schedule: string,
): Promise<void> {
  invocation.requireStore(`schedule "${schedule}"`);
  const changed = await connect(invocation).call(`schedule.${change}`, { schedule, env: invocation.env });
  invocation.print(changed, () => (change === "remove" ? [`Removed ${changed.name}.`] : rows([changed])));
}

export async function runSchedule(invocation: Invocation, schedule: string): Promise<void> {
  invocation.requireStore(`schedule "${schedule}"`);
  const run = await connect(invocation).call("schedule.run", { schedule, id: newId(), env: invocation.env });
  invocation.print(run, () => [run.id]);
}
