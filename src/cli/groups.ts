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

/** Adds a command. `exampleArgs` follows the command's name in the example of its help. */
type AddCommand = (signature: string, description: string, exampleArgs?: string) => Command;

/** Makes an action for commander. The exit status is 0, unless the work returns another. */
export type Act = <Args extends unknown[]>(
  work: (invocation: Invocation, ...args: Args) => Promise<number> | Promise<void>,
) => (...args: Args) => Promise<void>;

/** Adds the flags that may come before or after the command. */
export function withCommonFlags(command: Command): Command {
  return command
    .option("-C <dir>", "act on the project that holds this folder")
    .option("--json", "print exactly one JSON value");
}

export function commandsUnder(parent: Command): AddCommand {
  return (signature, description, exampleArgs) => {
    const command = withCommonFlags(parent.command(signature)).description(description);
    const words = [parent.parent?.name(), parent.name(), command.name(), exampleArgs];
    return command.addHelpText("after", `\nExample:\n  ${words.filter(Boolean).join(" ")}`);
  };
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

export function defineSchedules(command: AddCommand, act: Act): void {
  const group = command("schedule", "run workflows on a schedule", "add nightly --every 1d");
  const subcommand = commandsUnder(group);
  listByDefault(group, act(listSchedules));

  const example = 'workflows/triage.js --cron "0 9 * * 1-5"';
  const add = subcommand("add [workflow] [words...]", "save a workflow or an agent to run later", example)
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

  subcommand("list", "list the schedules, with their next and last run").action(act(listSchedules));
  subcommand("show <schedule>", "print the script and args of a schedule", "triage").action(
    act(showSchedule),
  );
  subcommand("run <schedule>", "start a schedule's run now", "triage").action(act(runSchedule));

  const changes = [
    ["pause", "start no runs until the schedule is resumed"],
    ["resume", "start runs again, with this shell's environment"],
    ["remove", "remove a schedule, and keep its runs"],
  ] as const;
  for (const [change, description] of changes)
    subcommand(`${change} <schedule>`, description, `triage`).action(
      act((it, schedule) => changeSchedule(it, change, schedule)),
    );
}

export function defineLeads(command: AddCommand, act: Act): void {
  const group = command("leads", "list the leads that have a role, and contact them");
  const subcommand = commandsUnder(group);
  listByDefault(group, act(listLeads));

  subcommand("list", "list the leads").action(act(listLeads));
  subcommand("send <lead> <message...>", "send a message to a lead", 'integrator "Hold the train"').action(
    act(sendToLeads),
  );
  subcommand("broadcast <message...>", "send a message to all live leads", '"Wrap up"').action(
    act((it, words) => sendToLeads(it, undefined, words)),
  );
  subcommand("attach <lead>", "open the terminal of a main that another main opened", "3fa9c2").action(
    act(attachLead),
  );
  subcommand("close <lead>", "close an opened main, or forget a lead that is away", "3fa9c2").action(
    act(closeLead),
  );
}
