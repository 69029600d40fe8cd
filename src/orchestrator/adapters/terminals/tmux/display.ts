import { joinFacts } from "../../../../base/text.ts";
import { depthOf, labelNames } from "../../../../format/labels.ts";
import { marks } from "../../../../format/tree.ts";
import type { Display, DisplayItem, DisplaySnapshot } from "../../../ports/display.ts";
import type { LocalTmux } from "./terminal.ts";

/** tmux shows nothing of a menu that is taller than the terminal. */
const mostRows = 20;

/** Tokens as the options of panes, which go with their pane, and the tree as a menu. `tmux.conf` shows both. */
export class TmuxDisplay implements Display {
  private readonly tmux: LocalTmux;
  /** The last command for each option. */
  private written = new Set<string>();

  constructor(tmux: LocalTmux) {
    this.tmux = tmux;
  }

  async show({ items, workspaceLabels }: DisplaySnapshot, { isWhole }: { isWhole: boolean }): Promise<void> {
    const seated = items.filter(({ session }) => session);
    const commands = seated.flatMap(({ session, tokens }) =>
      labelNames.map((name) => setting(["-p", "-t", `=${session}:`], name, tokens[name])),
    );
    if (seated.length > 0)
      commands.push(
        setting(["-g"], "tower", workspaceLabels.tower),
        setting(["-g"], "tower_step", workspaceLabels.sb_step),
      );

    // A server that has no session of ours may be gone by the next picture, and its options with it.
    const all = seated.length > 0 ? [...commands, ...menuOf(items)] : [];
    const isNew = (command: string[]): boolean => !this.written.has(command.join("\n"));
    const hasNewSeats = commands.some(isNew);
    const due = all.filter((command) => isWhole || isNew(command) || (hasNewSeats && command[2] === "-g"));

    const worked = await this.tmux.runAll(due);
    this.written = new Set(worked ? all.map((command) => command.join("\n")) : []);
  }
}

/** Quiet, since a session may have just ended. */
function setting(scope: string[], name: string, value: string | undefined): string[] {
  return ["set-option", "-q", ...scope, ...(value ? ["--", `@${name}`, value] : ["-u", `@${name}`])];
}

/** The command only names the options that hold the rows, so no label is ever parsed. */
function menuOf(items: DisplayItem[]): string[][] {
  const current = items.filter(({ state, session }) => !state || session || state === "paused");
  const rows = (items.length > mostRows ? current : items).slice(0, mostRows);

  const choices = rows.map(({ session }, index) => {
    const text = `#{q/e:@row${index}}`;
    return session ? `'${text}' '' 'switch-client -t =${session}'` : `'-${text}' '' ''`;
  });
  const rest = items.length - rows.length;
  if (rest > 0) choices.push(`'-… ${rest} more: Ctrl-b w lists them' '' ''`);

  return [
    ...rows.map((row, index) => setting(["-g"], `row${index}`, rowText(row))),
    setting(["-g"], "tree", `display-menu -T ' Pi Lanes ' -x 0 -- ${choices.join(" ")}`),
  ];
}

function rowText({ tokens, state }: DisplayItem): string {
  const { sb_indent, sb_name, sb_mark, sb_step } = tokens;
  if (!state) return `${sb_mark}: ${sb_name}`;
  return `${"   ".repeat(depthOf(tokens) - 1)}${sb_indent} ${marks[state]} ${joinFacts(sb_name, sb_mark, sb_step)}`;
}
