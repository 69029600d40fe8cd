import { Cron } from "croner";
import type { TimingRequest } from "../api/params.ts";
import { durationUnits, type Timing } from "../api/schedules.ts";
import { LanesError, messageOf } from "../base/errors.ts";
import { oneLine } from "../base/text.ts";
import { describeTime } from "../format/schedules.ts";

// Computes when a schedule is due. Nothing here reads the clock.

const longestMs = 3660 * durationUnits.d;
const timeExamples = 'Write it like "+30m", "09:00", "2030-01-31 09:00" or "2030-01-31T09:00+01:00".';

function refusal(text: string, why: string, cause?: unknown): LanesError {
  return new LanesError("bad_input", `"${oneLine(text, 80)}" ${why}`, cause);
}

/** Parses the timing of a schedule. Throws unless the schedule will be due after `now`. */
export function parseTiming({ at, every, cron, zone: named }: TimingRequest, now: number): Timing {
  const zone = parseZone(named.trim());
  if ([at, every, cron].filter((each) => each !== undefined).length !== 1)
    throw new LanesError("usage", "A schedule needs exactly one of at, every and cron.");

  if (every !== undefined) return { type: "every", ms: parseDuration(every), from: now };
  if (cron !== undefined) return parseCron(cron.trim().replace(/\s+/g, " "), zone, now);

  const text = (at as string).trim();
  const time = text.startsWith("+") ? now + parseDuration(text.slice(1)) : parseTime(text, zone, now);
  if (time <= now) throw refusal(text, `has passed: it is now ${describeTime(now)}. Name a later time.`);
  return { type: "once", at: time };
}

function parseZone(timeZone: string): string {
  try {
    new Intl.DateTimeFormat("en", { timeZone });
    return timeZone;
  } catch (error) {
    throw refusal(timeZone, "is not a time zone. Use a name like Europe/Berlin or UTC.", error);
  }
}

function parseDuration(text: string): number {
  const compact = text.replace(/\s/g, "").toLowerCase();
  const parts = /^(\d+(\.\d+)?[smhd])+$/.test(compact) ? [...compact.matchAll(/([\d.]+)([smhd])/g)] : [];
  const ms = parts.reduce(
    (sum, [, amount, unit]) => sum + Number(amount) * durationUnits[unit as keyof typeof durationUnits],
    0,
  );

  if (ms >= durationUnits.s && ms <= longestMs) return Math.round(ms);
  throw refusal(text, "is not a duration from 1s to 3660d. Write it like 90s, 30m, 6h, 1h30m or 7d.");
}

function parseTime(text: string, zone: string, now: number): number {
  const form =
    /^(?:(\d{4}-\d\d-\d\d)[T ]+)?([01]?\d|2[0-3]):([0-5]\d)(?::([0-5]\d)(?:\.\d+)?)? ?(Z|[+-]\d\d:?\d\d)?$/i;
  const [, date, hour, minute, second = "00", offset] = form.exec(text) ?? [];
  if (!hour || (offset && !date)) throw refusal(text, `is not a time. ${timeExamples}`);
  if (!date)
    return nextDue({ type: "cron", expression: `${second} ${minute} ${hour} * * *`, zone }, now) ?? 0;

  // JavaScript would read 30 February as a day in March.
  const local = `${date}T${hour.padStart(2, "0")}:${minute}:${second}`;
  const asWritten = Date.parse(local + (offset ?? "Z"));
  if (Number.isNaN(asWritten) || !new Date(`${date}T00:00Z`).toISOString().startsWith(date))
    throw refusal(text, `is not in the calendar. ${timeExamples}`);

  return offset ? asWritten : (new Cron(local, { timezone: zone }).getOnce()?.getTime() ?? 0);
}

function parseCron(expression: string, zone: string, now: number): Timing {
  const timing = { type: "cron", expression, zone } as const;
  const advice = 'Give minute, hour, day, month and weekday, like "0 9 * * 1-5".';
  let next: number | undefined;

  try {
    // croner would read an expression with a colon as a date.
    if (expression.includes(":")) throw new Error("it holds a colon");
    next = nextDue(timing, now);
  } catch (error) {
    const why = oneLine(messageOf(error).replace(/^CronPattern: |\.$/g, ""));
    throw refusal(expression, `is not a cron expression: ${why}. ${advice}`, error);
  }
  if (next === undefined) throw refusal(expression, `is never due. ${advice}`);
  return timing;
}

export function nextDue(timing: Timing, after: number): number | undefined {
  switch (timing.type) {
    case "once":
      return timing.at > after ? timing.at : undefined;
    case "every":
      return timing.from + (Math.max(0, Math.floor((after - timing.from) / timing.ms)) + 1) * timing.ms;
    case "cron": {
      const cron = new Cron(timing.expression, { timezone: timing.zone });
      // When the clocks go back and an hour repeats, croner returns times from the first pass of that hour.
      let next = cron.nextRun(new Date(after));
      while (next && next.getTime() <= after) next = cron.nextRun(next);
      return next?.getTime();
    }
  }
}

/** Returns the last due time after `after` and no later than `now`. A binary search keeps this fast. */
export function latestDue(timing: Timing, after: number, now: number): number | undefined {
  const dueAfter = (time: number): number => nextDue(timing, time) ?? Infinity;
  if (dueAfter(after) > now) return undefined;

  let [early, late] = [after, now];
  while (late - early > 1) {
    const middle = Math.floor((early + late) / 2);
    if (dueAfter(middle) <= now) early = middle;
    else late = middle;
  }
  return dueAfter(early);
}
