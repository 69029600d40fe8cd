import type { ExtensionCommandContext } from "@earendil-works/pi-coding-agent";
import { parseRole, roleText } from "../../api/leads.ts";
import { messageOf } from "../../base/errors.ts";
import type { Json } from "../../base/json.ts";
import { plainText } from "../../base/text.ts";
import { wordsOf } from "../../client/start-run.ts";
import { isPrinting } from "../inbox.ts";
import type { Delegation, DelegationRequest } from "./delegation.ts";
import type { Role } from "./role.ts";

type Command = [
  description: string,
  run: (delegation: Delegation, text: string, context: ExtensionCommandContext) => Promise<void>,
];

const shortcuts: Record<string, string> = {
  "parallel-review": "Several reviewers look side by side: [what] [autofix]",
  "parallel-cleanup": "Look for what can be simpler: [what] [autofix]",
  "review-loop": "Implement, review and fix until clean: <task>",
  "parallel-research": "Search outside evidence and this code: <question>",
  "gather-context-and-clarify": "Find out what can be found, then ask you the rest: <task>",
  "best-of-n": "Try one task in several worktrees, and judge: <task>",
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
      say(context, await (await import("./inquiries.ts")).doctor(delegation), "info"),
  ],
  ...Object.fromEntries(
    Object.entries(shortcuts).map(([name, description]): [string, Command] => [
      name,
      [description, (delegation, text, context) => shortcut(delegation, name, text, context)],
    ]),
  ),
};

/** A name that another extension or a prompt template has stays theirs, and ours gets a prefix. */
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

function say(context: ExtensionCommandContext, text: string, level: "info" | "error"): void {
  if (context.hasUI) context.ui.notify(plainText(text), level);
  else console.error(plainText(text));
}

async function changeRole(role: Role, text: string, context: ExtensionCommandContext): Promise<void> {
  if (text) await role.change(text.toLowerCase() === "none" ? undefined : parseRole(text));

  const none = "This lead has no role. Give it one with /role member, /role main or /role main coordinator.";
  say(context, role.roleAndDuty ? `This lead is a ${roleText(role.roleAndDuty)}.` : none, "info");
}

/** Takes flags off both ends of a text, and leaves the text between them as it was typed. */
function withoutFlags<Flag extends string>(
  text: string,
  flags: Flag[],
): { rest: string; has: (flag: Flag) => boolean } {
  const found = new Set<string>();
  const atAnEnd = new RegExp(`^(${flags.join("|")})(?:\\s|$)|\\s(${flags.join("|")})$`);

  let rest = text.trim();
  for (let match = atAnEnd.exec(rest); match; match = atAnEnd.exec(rest)) {
    found.add((match[1] ?? match[2]) as string);
    rest = rest.replace(atAnEnd, "").trim();
  }
  return { rest, has: (flag) => found.has(flag) };
}

async function run(delegation: Delegation, text: string, context: ExtensionCommandContext): Promise<void> {
  const flags = ["--bg", "--fork", "--fresh"];
  const outer = withoutFlags(text, flags);
  const [, agent, after = ""] = /^(\S+)(.*)$/s.exec(outer.rest) ?? [];
  if (!agent) throw new Error("Name an agent, as in: /run reviewer Look at my last commit");

  const inner = withoutFlags(after, flags);
  const has = (flag: string): boolean => outer.has(flag) || inner.has(flag);
  const task = inner.rest.replace(/^"([^"]*)"$/, "$1") || "Do what your instructions describe.";
  const args: Record<string, Json> = has("--fork")
    ? { context: "fork" }
    : has("--fresh")
      ? { context: "fresh" }
      : {};

  await start(
    delegation,
    { work: { type: "agent", agent, task }, cwd: context.cwd, args, options: {} },
    has("--bg"),
    context,
  );
}

async function template(
  delegation: Delegation,
  text: string,
  context: ExtensionCommandContext,
): Promise<void> {
  const all = wordsOf(text).flatMap((word) => (word.startsWith("--subagent=") ? word.split("=") : word));
  const agentAt = all.includes("--subagent") ? all.indexOf("--subagent") + 1 : undefined;
  const [name, ...words] = all.filter(
    (word, index) => !/^--(bg|fork|fresh|subagent)$/.test(word) && index !== agentAt,
  );

  if (!name || name === "list") {
    const { env } = delegation;
    const trusted = context.isProjectTrusted();
    const { templates } = await delegation.ask("library.list", { env, cwd: context.cwd, trusted });
    const rows = templates.map((each) => `${each.name}: ${each.problem ?? each.description}`);
    return say(
      context,
      rows.join("\n") || "There is no prompt template yet. Save one in .pi/prompts.",
      "info",
    );
  }

  const call = {
    words,
    agent: agentAt === undefined ? undefined : all[agentAt],
    context: (["fork", "fresh"] as const).find((each) => all.includes(`--${each}`)),
  };
  const order: DelegationRequest = {
    work: { type: "template", name, call },
    cwd: context.cwd,
    args: {},
    options: {},
  };
  await start(delegation, order, all.includes("--bg"), context);
}

async function shortcut(
  delegation: Delegation,
  name: string,
  text: string,
  context: ExtensionCommandContext,
): Promise<void> {
  const { rest: task } = withoutFlags(text, ["--bg"]);
  const needsTask = shortcuts[name]?.includes("<");
  if (!task && needsTask) throw new Error(`Say what it is for, as in: /${name} Add a discount to the basket`);

  const args: Record<string, Json> = task ? { task } : {};
  await start(
    delegation,
    { work: { type: "named", name }, cwd: context.cwd, args, options: {} },
    true,
    context,
  );
}

/** In the background the result wakes the model. In the foreground the person waits for it, and is only shown it. */
async function start(
  delegation: Delegation,
  order: DelegationRequest,
  isBackground: boolean,
  context: ExtensionCommandContext,
): Promise<void> {
  const { watcher, inbox } = delegation;
  const { id } = await delegation.start(order, "person");

  // Print mode exits when this returns, and prints only what the model says.
  if (isPrinting(context)) {
    await inbox.until(() => inbox.hasWaking() || watcher.trouble !== undefined);
    inbox.wake();
    return context.waitForIdle();
  }
  if (isBackground) return;

  watcher.mute(id);
  const isOver = (): boolean =>
    watcher.hasSettled(id) || inbox.hasWaking() || !context.isIdle() || watcher.trouble !== undefined;

  if (await escapesBefore(inbox.until(isOver), context)) await delegation.ask("run.stop", { run: id });
  else if (!watcher.hasSettled(id)) watcher.mute(id, false);
}

/** Holds pi's editor until the wait is over, or the person presses Esc. */
async function escapesBefore(
  wait: Promise<unknown>,
  { mode, ui }: ExtensionCommandContext,
): Promise<boolean> {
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
