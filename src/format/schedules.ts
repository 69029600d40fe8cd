import type { ScheduleView, Timing } from "../api/schedules.ts";
import { durationUnits } from "../api/schedules.ts";
import { joinFacts, lines, oneLine } from "../base/text.ts";

const dateFields = {
  year: "numeric",
  month: "2-digit",
  day: "2-digit",
  hour: "2-digit",
  minute: "2-digit",
  second: "2-digit",
} as const;

/** Formats a time in the user's zone, and names the zone. The Swedish locale writes dates in the ISO order. */
export function describeTime(at: number): string {
  return new Date(at).toLocaleString("sv-SE", { ...dateFields, timeZoneName: "short" }).replace(/:00 /, " ");
}

export function describeTiming(timing: Timing): string {
  if (timing.type === "once") return "once";
  if (timing.type === "cron") return `${timing.expression} (${timing.zone})`;

  const [unit, size] = Object.entries(durationUnits).find(([, each]) => timing.ms % each === 0) ?? ["ms", 1];
  return `every ${timing.ms / size}${unit}`;
}

export function describeNext({ state, nextAt }: ScheduleView): string {
  return nextAt === undefined ? state : `next ${describeTime(nextAt)}`;
}

export function describeLast({ last }: ScheduleView): string {
  return last ? `last ${describeTime(last.at)}, ${last.state}` : "not run yet";
}

export function describeSchedule(schedule: ScheduleView): string {
  const { timing, last } = schedule;
  return joinFacts(
    describeTiming(timing),
    describeNext(schedule),
    describeLast(schedule),
    last?.run && `run ${last.run}`,
    last?.error,
  );
}

export function scheduleText(schedule: ScheduleView & { script: string }): string {
  const remarks = [
    `${schedule.name}: ${describeSchedule(schedule)}`,
    `args: ${JSON.stringify(schedule.args)}`,
  ];
  return lines(...remarks.map((remark) => `// ${oneLine(remark, 2000)}`), `\n${schedule.script}`);
}
