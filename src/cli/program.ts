import { Command, CommanderError, Option } from "commander";
import { steerMode } from "../api/params.ts";
import { hasCode, LanesError, problemOf } from "../base/errors.ts";
import { plainText } from "../base/text.ts";
import { version } from "../base/version.ts";
import { apply, resolveConflict, train, undo } from "./commands/apply.ts";
import { attach, diff } from "./commands/child.ts";
import { pause, resume, steer, stop } from "./commands/control.ts";
import { branch, bringBack, clean, discard, handoffs } from "./commands/handoffs.ts";
import { agents, missions, workflows } from "./commands/listings.ts";
import { logs } from "./commands/logs.ts";
import { answer, questions } from "./commands/questions.ts";
import { retry, run, wait } from "./commands/run.ts";
import { status } from "./commands/status.ts";
import { validate } from "./commands/validate.ts";
import { defineLeads, defineSchedules } from "./groups.ts";
import { Invocation } from "./invocation.ts";
import { wholeNumber, withLimitFlags, withRunFlags, withTrustFlags, withWorkFlags } from "./run-flags.ts";

const revisionFlag = [
  "--revision <n>",
  "use this revision of the handoff, and not the latest",
  wholeNumber,
] as const;
const detachFlag = ["--detach", "print the run and return at once"] as const;

/** These stand before the command or after it. */
function withCommonFlags(command: Command): Command {
  return command
    .option("-C <dir>", "act on the project that holds this folder")
    .option("--json", "print exactly one JSON value");
}

function defineProgram(): Command {
  const program = withCommonFlags(new Command("pi-lanes"))
    .description("Run teams of pi coding agents in terminals and git worktrees.")
    .version(version)
    // Or a task that starts with "-V" would ask for the version.
    .enablePositionalOptions()
    .configureOutput({ outputError: () => {} })
    .exitOverride();

  const command = (signature: string, description: string, example: string, parent = program): Command =>
    withCommonFlags(parent.command(signature))
      .description(description)
      .addHelpText("after", `\nExample:\n  pi-lanes ${example}`);

  let common = {};
  program.hook("preAction", (_program, chosen) => {
    common = { ...program.opts(), ...chosen.parent?.opts(), ...chosen.opts() };
  });

  const act = async (work: (invocation: Invocation) => Promise<number>): Promise<void> => {
    const invocation = new Invocation(common);
    process.exitCode = await work(invocation).finally(() => invocation.close());
  };

  withRunFlags(
    withWorkFlags(
      command(
        "run [workflow] [words...]",
        "run a workflow or a prompt template, by path or name, or one agent",
        'run --agent scout --task "Map src/"',
      ),
    ),
  )
    .option(...detachFlag)
    .addOption(new Option("--bg").hideHelp())
    .action((workflow, words, flags) => act((it) => run(it, [workflow ?? [], words].flat(), flags)));

  command("validate <file>", "check a script without running it", "validate workflows/ship.js").action(
    (file) => act((it) => validate(it, file)),
  );

  command("status [run]", "show one run, or the recent ones", "status 3fa9")
    .option("--limit <n>", "how many recent runs to list", wholeNumber, 20)
    .action((id, { limit }) => act((it) => status(it, id, limit)));

  command("wait <run>", "follow a run to its end", "wait 3fa9").action((id) => act((it) => wait(it, id)));

  command("logs <run> [key]", "print a child's transcript", "logs 3fa9 api -f")
    .option("-f, --follow", "go on until the child has ended")
    .action((id, key = "main", { follow = false }) => act((it) => logs(it, id, key, follow)));

  command(
    "steer <run> <key> <message>",
    "send a message to a child at work",
    'steer 3fa9 api "Keep the old route too"',
  )
    .addOption(
      new Option("--mode <mode>", "follow_up waits for the end of its turn").choices(steerMode.options),
    )
    .option("--ack-timeout-ms <n>", "how long to wait for the child to read it", wholeNumber)
    .action((id, key, message, { mode, ackTimeoutMs }) =>
      act((it) => steer(it, id, key, { message, mode, ackTimeoutMs })),
    );

  command("questions", "list the questions that wait for an answer", "questions").action(() =>
    act(questions),
  );

  command(
    "answer <id> <text...>",
    "answer a child's question",
    'answer 9c41 "Keep the old route too"',
  ).action((id, words) => act((it) => answer(it, id, words)));

  command(
    "attach [run] [key]",
    "open a child's terminal, or the tree of all that is in tmux",
    "attach 3fa9 api",
  ).action((id, key) => act((it) => attach(it, id, key)));

  command("stop <run> [key]", "stop a run, or one child", "stop 3fa9 api").action((id, key) =>
    act((it) => stop(it, id, key)),
  );

  command("pause <run> [key]", "hold a run, or one child, before its next request", "pause 3fa9").action(
    (id, key) => act((it) => pause(it, id, key)),
  );

  withLimitFlags(
    command(
      "resume <run> [key] [message]",
      "continue a run or a child as if it had never stopped",
      'resume 3fa9 api "Add a test too"',
    ),
  )
    .option("--yes", "go ahead where it would ask first")
    .option("--no-replay", "continue the child, and leave the script as it is")
    .action((run, key, message, flags) => act((it) => resume(it, { run, key, message }, flags)));

  withRunFlags(
    command(
      "retry <run> [file]",
      "run again, paying only for what is missing",
      "retry 3fa9 workflows/ship.js",
    ),
  )
    .option("--fresh", "start the children that did not succeed over")
    .option(...detachFlag)
    .action((id, file, flags) => act((it) => retry(it, id, file, flags)));

  command("diff <run> <key>", "print a handoff's patch", "diff 3fa9 api | less")
    .option(...revisionFlag)
    .action((id, key, { revision }) => act((it) => diff(it, id, key, revision)));

  command("handoffs", "list the handoffs that wait, and where they overlap", "handoffs").action(() =>
    act(handoffs),
  );

  command(
    "apply <run> [keys...]",
    "merge handoffs into the working tree, all or nothing",
    'apply 3fa9 --check "npm test"',
  )
    .option(...revisionFlag)
    .option("--check <command>", "try each in a scratch worktree first, and apply those that pass")
    .addOption(new Option("--markers", "on a conflict, write conflict markers").conflicts("check"))
    .option(
      "--only <path>",
      "only this file, by its path in the repository; may be repeated",
      (path, paths: string[] = []) => [...paths, path],
    )
    .action((id, keys, flags) => act((it) => apply(it, id, keys, flags)));

  command(
    "resolve <run> <key>",
    "have a child resolve its conflict with the checkout",
    "resolve 3fa9 api",
  ).action((id, key) => act((it) => resolveConflict(it, id, key)));

  command(
    "train <resume|cancel> <id>",
    "continue or drop a merge train that waits for you",
    "train resume 3fa9c2d41b07",
  ).action((action, id) => act((it) => train(it, action, id)));

  command("undo", "take back the last apply", "undo")
    .option("--force", "go ahead where it would ask first, as after you have committed the files")
    .addOption(
      new Option("--skip", "leave the last apply in place, so that the one before can be undone").conflicts(
        "force",
      ),
    )
    .action((flags) => act((it) => undo(it, flags)));

  command("branch <run> <key> <name>", "make a branch of a handoff", "branch 3fa9 api feature/api")
    .option(...revisionFlag)
    .option("--keep-commits", "keep the child's own commits instead of making one")
    .action((run, key, name, flags) => act((it) => branch(it, { run, key, name, ...flags })));

  command("discard <run> [keys...]", "drop handoffs", "discard 3fa9 api").action((id, keys) =>
    act((it) => discard(it, id, keys)),
  );

  command("bring-back <run> [keys...]", "bring discarded handoffs back", "bring-back 3fa9 api").action(
    (id, keys) => act((it) => bringBack(it, id, keys)),
  );

  command("clean", "remove what is provably safe to remove", "clean").action(() => act(clean));

  withTrustFlags(command("agents", "list the agents, and the files that need fixing", "agents")).action(
    ({ approve }) => act((it) => agents(it, approve)),
  );

  withTrustFlags(command("workflows", "list the workflows and prompt templates", "workflows")).action(
    ({ approve }) => act((it) => workflows(it, approve)),
  );

  command("missions [id]", "list the recent missions, or show one with its state", "missions")
    .option("--limit <n>", "how many to list", wholeNumber, 20)
    .action((id, { limit }) => act((it) => missions(it, id, limit)));

  defineSchedules({ command, act });
  defineLeads({ command, act });

  command("doctor", "check pi, the model, git, tmux and the store", "doctor").action(() =>
    act(async (it) => (await import("./commands/doctor.ts")).doctor(it)),
  );

  command("serve", "host the orchestrator without a window", "serve")
    .addOption(new Option("--on-demand").hideHelp())
    .action(({ onDemand = false }) =>
      act(async (it) => (await import("./commands/serve.ts")).serve(it, onDemand)),
    );

  return program;
}

export async function main(argv: string[]): Promise<void> {
  // A reader that has had enough, such as `head`, is no failure of ours.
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
