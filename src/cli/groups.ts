import { type Command, Option } from "commander";
import { catchUp } from "../api/params.ts";
import { LanesError } from "../base/errors.ts";
import { attachLead, closeLead, listLeads, sendToLeads } from "./commands/leads.ts";
import {
  addSchedule,
  changeSchedule,
  listSchedules,
  runSchedule,
  showSchedule,
} from "./commands/schedules.ts";
import type { Invocation } from "./invocation.ts";
import { withRunFlags, withWorkFlags } from "./run-flags.ts";

// The commands that have commands of their own. Alone, each lists.

export interface Definer {
  command(signature: string, description: string, example: string, parent?: Command): Command;
  /** Makes an action for commander. The exit status is 0, unless the work returns another. */
  act<Args extends unknown[]>(
    work: (invocation: Invocation, ...args: Args) => Promise<number> | Promise<void>,
  ): (...args: Args) => Promise<void>;
}

function listAlone(group: Command, list: () => Promise<void>): void {
  group.argument("[command]").action((word: string | undefined) => {
    const names = group.commands.map((each) => each.name());
    if (word === undefined) return list();
    throw new LanesError(
      "usage",
      `There is no command "${group.name()} ${word}". Use one of: ${names.join(", ")}.`,
    );
  });
}

export function defineSchedules({ command, act }: Definer): void {
  const group = command("schedule", "run workflows by the clock", "schedule add nightly --every 1d");
  listAlone(group, act(listSchedules));

  const example = 'schedule add workflows/triage.js --cron "0 9 * * 1-5"';
  const add = command("add [workflow] [words...]", "store what run would start, and when to", example, group)
    .option("--at <time>", 'once: "+30m", "09:00" or "2030-01-31 09:00"')
    .option("--every <duration>", "at an interval, in s, m, h or d")
    .option("--cron <expression>", "by a cron expression")
    .option("--timezone <zone>", "for --at and --cron, such as Europe/Berlin (default: yours)")
    .addOption(
      new Option("--catch-up <which>", "of the missed times (default: latest)").choices(catchUp.options),
    )
    .option("--name <name>", "what to call it (default: the workflow's name)");
  withRunFlags(withWorkFlags(add)).action(
    act((it, workflow, words, flags) => addSchedule(it, [workflow ?? [], words].flat(), flags)),
  );

  command("list", "list the schedules, with their next and last run", "schedule list", group).action(
    act(listSchedules),
  );
  command(
    "show <schedule>",
    "print the script and args that it has stored",
    "schedule show triage",
    group,
  ).action(act(showSchedule));
  command("run <schedule>", "start one now, and print its run", "schedule run triage", group).action(
    act(runSchedule),
  );

  const changes = [
    ["pause", "let no time fire until it is resumed"],
    ["resume", "let it fire again, with this shell's environment"],
    ["remove", "remove one; its runs stay"],
  ] as const;
  for (const [change, description] of changes)
    command(`${change} <schedule>`, description, `schedule ${change} triage`, group).action(
      act((it, schedule) => changeSchedule(it, change, schedule)),
    );
}

export function defineLeads({ command, act }: Definer): void {
  const group = command("leads", "list the leads that have a role, and reach them", "leads");
  listAlone(group, act(listLeads));

  command("list", "list them", "leads list", group).action(act(listLeads));
  command(
    "send <lead> <message...>",
    "send one a message",
    'leads send integrator "Hold the train"',
    group,
  ).action(act(sendToLeads));
  command(
    "broadcast <message...>",
    "send a message to all that are live",
    'leads broadcast "Wrap up"',
    group,
  ).action(act((it, words) => sendToLeads(it, undefined, words)));
  command(
    "attach <lead>",
    "open the terminal of a main that another opened",
    "leads attach 3fa9c2",
    group,
  ).action(act(attachLead));
  command(
    "close <lead>",
    "close such a main, or forget a lead that is away",
    "leads close 3fa9c2",
    group,
  ).action(act(closeLead));
}
