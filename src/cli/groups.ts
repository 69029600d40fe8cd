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

// The commands that have subcommands. Without a subcommand, each one prints its list.

export interface Definer {
  command(signature: string, description: string, example: string, parent?: Command): Command;
  /** Makes an action for commander. The exit status is 0, unless the work returns another. */
  act<Args extends unknown[]>(
    work: (invocation: Invocation, ...args: Args) => Promise<number> | Promise<void>,
  ): (...args: Args) => Promise<void>;
}

function listByDefault(group: Command, list: () => Promise<void>): void {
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
  const group = command("schedule", "run workflows on a schedule", "schedule add nightly --every 1d");
  listByDefault(group, act(listSchedules));

  const example = 'schedule add workflows/triage.js --cron "0 9 * * 1-5"';
  const add = command("add [workflow] [words...]", "save a workflow or an agent to run later", example, group)
    .option("--at <time>", 'once: "+30m", "09:00" or "2030-01-31 09:00"')
    .option("--every <duration>", "at an interval, in s, m, h or d")
    .option("--cron <expression>", "by a cron expression")
    .option("--timezone <zone>", "for --at and --cron, such as Europe/Berlin (default: yours)")
    .addOption(
      new Option("--catch-up <which>", "which missed time to run (default: latest)").choices(catchUp.options),
    )
    .option("--name <name>", "the schedule's name (default: the workflow's name)");
  withRunFlags(withWorkFlags(add)).action(
    act((it, workflow, words, flags) => addSchedule(it, [workflow ?? [], words].flat(), flags)),
  );

  command("list", "list the schedules, with their next and last run", "schedule list", group).action(
    act(listSchedules),
  );
  command("show <schedule>", "print the script and args of a schedule", "schedule show triage", group).action(
    act(showSchedule),
  );
  command("run <schedule>", "start a schedule's run now", "schedule run triage", group).action(
    act(runSchedule),
  );

  const changes = [
    ["pause", "start no runs until the schedule is resumed"],
    ["resume", "start runs again, with this shell's environment"],
    ["remove", "remove a schedule, and keep its runs"],
  ] as const;
  for (const [change, description] of changes)
    command(`${change} <schedule>`, description, `schedule ${change} triage`, group).action(
      act((it, schedule) => changeSchedule(it, change, schedule)),
    );
}

export function defineLeads({ command, act }: Definer): void {
  const group = command("leads", "list the leads that have a role, and contact them", "leads");
  listByDefault(group, act(listLeads));

  command("list", "list the leads", "leads list", group).action(act(listLeads));
  command(
    "send <lead> <message...>",
    "send a message to a lead",
    'leads send integrator "Hold the train"',
    group,
  ).action(act(sendToLeads));
  command(
    "broadcast <message...>",
    "send a message to all live leads",
    'leads broadcast "Wrap up"',
    group,
  ).action(act((it, words) => sendToLeads(it, undefined, words)));
  command(
    "attach <lead>",
    "open the terminal of a main that another main opened",
    "leads attach 3fa9c2",
    group,
  ).action(act(attachLead));
  command(
    "close <lead>",
    "close an opened main, or forget a lead that is away",
    "leads close 3fa9c2",
    group,
  ).action(act(closeLead));
}
