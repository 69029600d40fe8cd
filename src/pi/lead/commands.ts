import type { ExtensionCommandContext as CommandContext } from "@earendil-works/pi-coding-agent";
import { parseRole, roleText } from "../../api/leads.ts";
import { messageOf } from "../../base/errors.ts";
import { plainText } from "../../base/text.ts";
import { splitWords } from "../../client/start-run.ts";
import type { StartCall } from "../../tools/caller.ts";
import { isPrinting } from "../inbox.ts";
import type { Delegation } from "./delegation.ts";
import type { Role } from "./role.ts";

type Command = [
  description: string,
  run: (delegation: Delegation, text: string, context: CommandContext) => Promise<void>,
];

const shortcuts: Record<string, string> = {
  "parallel-review": "Run several reviewers in parallel: [what] [autofix]",
  "parallel-cleanup": "Find code that can be simplified: [what] [autofix]",
  "review-loop": "Implement, review and fix until clean: <task>",
  "parallel-research": "Search external sources and this code: <question>",
  "gather-context-and-clarify": "Gather context, then ask you the open questions: <task>",
  "best-of-n": "Try one task in several worktrees, and pick the best result: <task>",
};

const commands: Record<string, Command> = {
  run: ["Run one agent: <agent> [task] [--bg] [--fork]", run],
  "prompt-workflow": [
    "Run a prompt template: <name> [args] [--subagent <agent>] [--bg] [--fork] [--fresh]",
    template,
  ],
  "subagents-doctor": [
    "Check pi, the model, git, tmux and the store",
    async (delegation, _text, context) =>
      say(context, await (await import("../../tools/inquiries.ts")).doctor(delegation)),
  ],
  ...Object.fromEntries(
    Object.entries(shortcuts).map(([name, description]): [string, Command] => [
      name,
      [description, (delegation, text, context) => shortcut(delegation, name, text, context)],
    ]),
  ),
};

/** Registers the slash commands. A command gets a prefix if another extension or a template already has its name. */
export function registerCommands(delegation: Delegation, role: Role): void {
  const { pi } = delegation;
  const taken = new Set(pi.getCommands().map(({ name }) => name));

  const takeRole: Command = [
    "Work with the project's other leads: member | main [coordinator | integrator | standing] | none",
    (_delegation, text, context) => changeRole(role, text.trim(), context),
  ];

  for (const [name, [description, act]] of Object.entries({ ...commands, role: takeRole })) {
    pi.registerCommand(taken.has(name) ? `lanes-${name}` : name, {
      description,
      handler: (text, context) =>
        act(delegation, text, context).catch((error: unknown) => {
          if (!delegation.isClosed) say(context, messageOf(error), "error");
        }),
    });
  }
}

function say(context: CommandContext, text: string, level: "info" | "error" = "info"): void {
  if (context.hasUI) context.ui.notify(plainText(text), level);
  else console.error(plainText(text));
}

async function changeRole(role: Role, text: string, context: CommandContext): Promise<void> {
  if (text) await role.change(text.toLowerCase() === "none" ? undefined : parseRole(text));

  const none = "This lead has no role. Give it one with /role member, /role main or /role main coordinator.";
  say(context, role.roleAndDuty ? `This lead is a ${roleText(role.roleAndDuty)}.` : none);
}

/** Removes flags from both ends of a text, and leaves the rest as it was typed. */
function withoutFlags(text: string, flags: string[]): { rest: string; has: (flag: string) => boolean } {
  const found = new Set<string>();
  const atAnEnd = new RegExp(`^(${flags.join("|")})(?:\\s|$)|\\s(${flags.join("|")})$`);

  let rest = text.trim();
  for (let match = atAnEnd.exec(rest); match; match = atAnEnd.exec(rest)) {
    found.add((match[1] ?? match[2]) as string);
    rest = rest.replace(atAnEnd, "").trim();
  }
  return { rest, has: (flag) => found.has(flag) };
}

async function run(delegation: Delegation, text: string, context: CommandContext): Promise<void> {
  const flags = ["--bg", "--fork", "--fresh"];
  const outer = withoutFlags(text, flags);
  const [, agent, after = ""] = /^(\S+)(.*)$/s.exec(outer.rest) ?? [];
  if (!agent) throw new Error("Name an agent, as in: /run reviewer Look at my last commit");

  const inner = withoutFlags(after, flags);
  const has = (flag: string): boolean => outer.has(flag) || inner.has(flag);
  const task = inner.rest.replace(/^"([^"]*)"$/, "$1") || "Do what your instructions describe.";
  const childContext = ["fork", "fresh"].find((each) => has(`--${each}`));
  const args: StartCall["args"] = childContext ? { context: childContext } : {};
  await start(delegation, { work: { type: "agent", agent, task }, args }, has("--bg"), context);
}

async function template(delegation: Delegation, text: string, context: CommandContext): Promise<void> {
  const all = splitWords(text).flatMap((word) => (word.startsWith("--subagent=") ? word.split("=") : word));
  const agentAt = all.includes("--subagent") ? all.indexOf("--subagent") + 1 : undefined;
  const [name, ...words] = all.filter(
    (word, index) => !/^--(bg|fork|fresh|subagent)$/.test(word) && index !== agentAt,
  );

  if (!name || name === "list") {
    const { env } = delegation;
    const trusted = context.isProjectTrusted();
    const { templates } = await delegation.watcher.call("library.list", { env, cwd: context.cwd, trusted });
    const rows = templates.map((each) => `${each.name}: ${each.problem ?? each.description}`);
    return say(context, rows.join("\n") || "There is no prompt template yet. Save one in .pi/prompts.");
  }

  const call = {
    words,
    agent: agentAt === undefined ? undefined : all[agentAt],
    context: (["fork", "fresh"] as const).find((each) => all.includes(`--${each}`)),
  };
  await start(
    delegation,
    { work: { type: "template", name, call }, args: {} },
    all.includes("--bg"),
    context,
  );
}

async function shortcut(
  delegation: Delegation,
  name: string,
  text: string,
  context: CommandContext,
): Promise<void> {
  const { rest: task } = withoutFlags(text, ["--bg"]);
  const needsTask = shortcuts[name]?.includes("<");
  if (!task && needsTask) throw new Error(`Describe the task, as in: /${name} Add a discount to the basket`);

  await start(delegation, { work: { type: "named", name }, args: task ? { task } : {} }, true, context);
}

/** Starts a run. In the background, its result wakes the model. In the foreground, it is only shown to the user. */
async function start(
  delegation: Delegation,
  request: Pick<StartCall, "work" | "args">,
  isBackground: boolean,
  context: CommandContext,
): Promise<void> {
  const { watcher, inbox } = delegation;
  const { id } = await delegation.start({ ...request, cwd: context.cwd, options: {} }, "user");

  // Print mode exits when this returns, and prints only what the model says.
  if (isPrinting(context)) {
    await inbox.until(() => inbox.hasWakingMessage() || watcher.hostError !== undefined);
    inbox.wake();
    return context.waitForIdle();
  }
  if (isBackground) return;

  watcher.mute(id);
  const isOver = (): boolean =>
    watcher.hasSettled(id) ||
    inbox.hasWakingMessage() ||
    !context.isIdle() ||
    watcher.hostError !== undefined;

  if (await escapesBefore(inbox.until(isOver), context))
    await delegation.watcher.call("run.stop", { run: id });
  else if (!watcher.hasSettled(id)) watcher.mute(id, false);
}

/** Blocks pi's editor until the wait ends or the user presses Esc. Resolves to whether the user pressed Esc. */
async function escapesBefore(wait: Promise<unknown>, { mode, ui }: CommandContext): Promise<boolean> {
  if (mode !== "tui") return wait.then(() => false);

  return ui.custom<boolean>((_tui, theme, keys, done) => {
    void wait.then(() => done(false));
    return {
      render: (width) => [theme.fg("dim", " Esc stops the run.".slice(0, width))],
      handleInput: (data) => keys.matches(data, "app.interrupt") && done(true),
      invalidate: () => {},
    };
  });
}
