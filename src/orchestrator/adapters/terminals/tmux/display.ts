import { joinFacts } from "../../../../base/text.ts";
import { depthOf, tokenNames } from "../../../../format/labels.ts";
import { marks } from "../../../../format/tree.ts";
import type { Display, Exhibit, Picture } from "../../../ports/display.ts";
import type { TmuxBackend } from "./terminal.ts";

/** tmux shows nothing of a menu that is taller than the terminal. */
const mostRows = 20;

/** Tokens as the options of panes, which go with their pane, and the tree as a menu. `tmux.conf` shows both. */
export class TmuxDisplay implements Display {
  private readonly tmux: TmuxBackend;
  /** The last command for each option. */
  private written = new Set<string>();

  constructor(tmux: TmuxBackend) {
    this.tmux = tmux;
  }

  async show({ exhibits, tower }: Picture, { isWhole }: { isWhole: boolean }): Promise<void> {
    const seated = exhibits.filter(({ session }) => session);
    const commands = seated.flatMap(({ session, tokens }) =>
      tokenNames.map((name) => setting(["-p", "-t", `=${session}:`], name, tokens[name])),
    );
    if (seated.length > 0)
      commands.push(setting(["-g"], "tower", tower.tower), setting(["-g"], "tower_step", tower.sb_step));

    // A server that has no session of ours may be gone by the next picture, and its options with it.
    const all = seated.length > 0 ? [...commands, ...menuOf(exhibits)] : [];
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
function menuOf(exhibits: Exhibit[]): string[][] {
  const current = exhibits.filter(({ state, session }) => !state || session || state === "paused");
  const rows = (exhibits.length > mostRows ? current : exhibits).slice(0, mostRows);

  const items = rows.map(({ session }, index) => {
    const text = `#{q/e:@row${index}}`;
    return session ? `'${text}' '' 'switch-client -t =${session}'` : `'-${text}' '' ''`;
  });
  const rest = exhibits.length - rows.length;
  if (rest > 0) items.push(`'-… ${rest} more: Ctrl-b w lists them' '' ''`);

  return [
    ...rows.map((row, index) => setting(["-g"], `row${index}`, rowText(row))),
    setting(["-g"], "tree", `display-menu -T ' Pi Lanes ' -x 0 -- ${items.join(" ")}`),
  ];
}

function rowText({ tokens, state }: Exhibit): string {
  const { sb_indent, sb_name, sb_mark, sb_step } = tokens;
  if (!state) return `${sb_mark}: ${sb_name}`;
  return `${"   ".repeat(depthOf(tokens) - 1)}${sb_indent} ${marks[state]} ${joinFacts(sb_name, sb_mark, sb_step)}`;
}
