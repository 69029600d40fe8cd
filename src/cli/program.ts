import { Command, CommanderError, Option } from "commander";
import { steerMode } from "../api/params.ts";
import { hasCode, LanesError, problemOf } from "../base/errors.ts";
import { plainText } from "../base/text.ts";
import { version } from "../base/version.ts";
import { apply, resolveConflict, train, undo } from "./commands/apply.ts";
import { attach, diff } from "./commands/child.ts";
import { answer, pause, questions, resume, steer, stop } from "./commands/control.ts";
import { branch, bringBack, clean, discard, handoffs } from "./commands/handoffs.ts";
import { agents, missions, workflows } from "./commands/listings.ts";
import { logs } from "./commands/logs.ts";
import { retry, run, validate, wait } from "./commands/run.ts";
import { status } from "./commands/status.ts";
import { type Act, commandsUnder, defineLeads, defineSchedules, withCommonFlags } from "./groups.ts";
import { Invocation } from "./invocation.ts";
import { wholeNumber, withLimitFlags, withRunFlags, withTrustFlags, withWorkFlags } from "./run-flags.ts";

const revisionFlag = [
  "--revision <n>",
  "use this revision of the handoff, and not the latest",
  wholeNumber,
] as const;
const detachFlag = ["--detach", "print the run and return at once"] as const;

function defineProgram(): Command {
  const program = withCommonFlags(new Command("pi-lanes"))
    .description("Run teams of pi coding agents in terminals and git worktrees.")
    .version(version)
    // Without this, a task that starts with "-V" would ask for the version.
    .enablePositionalOptions()
    .configureOutput({ outputError: () => {} })
    .exitOverride();

  const command = commandsUnder(program);

  let common = {};
  program.hook("preAction", (_program, chosen) => {
    common = { ...program.opts(), ...chosen.parent?.opts(), ...chosen.opts() };
  });

  const act: Act =
    (work) =>
    async (...args) => {
      const invocation = new Invocation(common);
      process.exitCode = (await work(invocation, ...args).finally(() => invocation.close())) ?? 0;
    };

  withRunFlags(
    withWorkFlags(
      command(
        "run [workflow] [words...]",
        "run a workflow or a prompt template, by path or name, or one agent",
        '--agent scout --task "Map src/"',
      ),
    ),
  )
    .option(...detachFlag)
    .addOption(new Option("--bg").hideHelp())
    .action(act((it, workflow, words, flags) => run(it, [workflow ?? [], words].flat(), flags)));

  command("validate <file>", "check a script without running it", "workflows/ship.js").action(act(validate));

  command("status [run]", "show one run, or the recent ones", "3fa9")
    .option("--limit <n>", "how many recent runs to list", wholeNumber, 20)
    .action(act((it, id, { limit }) => status(it, id, limit)));

  command("wait <run>", "follow a run to its end", "3fa9").action(act(wait));

  command("logs <run> [key]", "print a child's transcript", "3fa9 api -f")
    .option("-f, --follow", "keep printing until the child has ended")
    .action(act((it, id, key = "main", { follow = false }) => logs(it, id, key, follow)));

  command(
    "steer <run> <key> <message>",
    "send a message to a running child",
    '3fa9 api "Keep the old route too"',
  )
    .addOption(
      new Option("--mode <mode>", "follow_up waits for the end of its turn").choices(steerMode.options),
    )
    .option("--ack-timeout-ms <n>", "how long to wait for the child to read it", wholeNumber)
    .action(
      act((it, id, key, message, { mode, ackTimeoutMs }) =>
        steer(it, id, key, { message, mode, ackTimeoutMs }),
      ),
    );

  command("questions", "list the questions that wait for an answer").action(act(questions));

  command("answer <id> <text...>", "answer a child's question", '9c41 "Keep the old route too"').action(
    act(answer),
  );

  command(
    "attach [run] [key]",
    "open a child's terminal, or the tree of all tmux sessions",
    "3fa9 api",
  ).action(act(attach));

  command("stop <run> [key]", "stop a run, or one child", "3fa9 api").action(act(stop));

  command("pause <run> [key]", "pause a run, or one child, before its next request", "3fa9").action(
    act(pause),
  );

  withLimitFlags(
    command(
      "resume <run> [key] [message]",
      "continue a run or a child as if it had never stopped",
      '3fa9 api "Add a test too"',
    ),
  )
    .option("--yes", "do not ask for confirmation")
    .option("--no-replay", "continue the child, and leave the script as it is")
    .action(act((it, run, key, message, flags) => resume(it, { run, key, message }, flags)));

  withRunFlags(
    command(
      "retry <run> [file]",
      "run again, and reuse the children that succeeded",
      "3fa9 workflows/ship.js",
    ),
  )
    .option("--fresh", "restart the children that did not succeed")
    .option(...detachFlag)
    .action(act(retry));

  command("diff <run> <key>", "print a handoff's patch", "3fa9 api | less")
    .option(...revisionFlag)
    .action(act((it, id, key, { revision }) => diff(it, id, key, revision)));

  command("handoffs", "list the handoffs that wait, and where they overlap").action(act(handoffs));

  command(
    "apply <run> [keys...]",
    "merge handoffs into the working tree, all or nothing",
    '3fa9 --check "npm test"',
  )
    .option(...revisionFlag)
    .option("--check <command>", "check each handoff in a scratch worktree, and apply those that pass")
    .addOption(new Option("--markers", "on a conflict, write conflict markers").conflicts("check"))
    .option(
      "--only <path>",
      "only this file, by its path in the repository; may be repeated",
      (path, paths: string[] = []) => [...paths, path],
    )
    .action(act(apply));

  command("resolve <run> <key>", "have a child resolve its conflict with the checkout", "3fa9 api").action(
    act(resolveConflict),
  );

  command(
    "train <resume|cancel> <id>",
    "continue or drop a merge train that waits for you",
    "resume 3fa9c2d41b07",
  ).action(act(train));

  command("undo", "undo the last apply")
    .option("--force", "do not ask for confirmation, even if you have committed the files")
    .addOption(
      new Option("--skip", "leave the last apply in place, so that the one before can be undone").conflicts(
        "force",
      ),
    )
    .action(act(undo));

  command("branch <run> <key> <name>", "make a branch of a handoff", "3fa9 api feature/api")
    .option(...revisionFlag)
    .option("--keep-commits", "keep the child's own commits instead of making a single commit")
    .action(act((it, run, key, name, flags) => branch(it, { run, key, name, ...flags })));

  command("discard <run> [keys...]", "drop handoffs", "3fa9 api").action(act(discard));

  command("bring-back <run> [keys...]", "bring discarded handoffs back", "3fa9 api").action(act(bringBack));

  command("clean", "remove the worktrees and data that are safe to remove").action(act(clean));

  withTrustFlags(command("agents", "list the agents, and the files that need fixing")).action(
    act((it, { approve }) => agents(it, approve)),
  );

  withTrustFlags(command("workflows", "list the workflows and prompt templates")).action(
    act((it, { approve }) => workflows(it, approve)),
  );

  command("missions [id]", "list the recent missions, or show one with its state")
    .option("--limit <n>", "how many missions to list", wholeNumber, 20)
    .action(act((it, id, { limit }) => missions(it, id, limit)));

  defineSchedules(command, act);
  defineLeads(command, act);

  command("doctor", "check pi, the model, git, tmux and the store").action(
    act(async (it) => (await import("./commands/doctor.ts")).doctor(it)),
  );

  command("serve", "host the orchestrator without a window")
    .addOption(new Option("--on-demand").hideHelp())
    .action(
      act(async (it, { onDemand = false }) => (await import("./commands/serve.ts")).serve(it, onDemand)),
    );

  return program;
}

export async function main(argv: string[]): Promise<void> {
  // A reader that closes the pipe early, such as `head`, is not an error.
  for (const stream of [process.stdout, process.stderr]) stream.on("error", () => {});

  try {
    await defineProgram().parseAsync(argv);
  } catch (thrown) {
    if (hasCode(thrown, "EPIPE") || (thrown instanceof CommanderError && thrown.exitCode === 0)) return;

    const error = problemOf(thrown instanceof CommanderError ? usageError(thrown) : thrown);
    if (argv.includes("--json")) console.log(JSON.stringify({ error }));
    else console.error(plainText(error.message));
    process.exitCode = error.code === "usage" || error.code === "bad_input" ? 2 : 1;
  }
}

function usageError({ code, message }: CommanderError): LanesError {
  const cause = code === "commander.help" ? "Name a command." : message.replace(/^error: /, "");
  return new LanesError("usage", `${cause}\nSee "pi-lanes --help".`);
}
