import { joinFacts } from "../../../../base/text.ts";
import { depthOf, labelNames } from "../../../../format/labels.ts";
import { marks } from "../../../../format/tree.ts";
import type { Display, DisplayItem } from "../../../ports/display.ts";
import type { LocalTmux } from "./terminal.ts";

/** tmux shows nothing of a menu that is taller than the terminal. */
const mostRows = 20;

/** Shows labels as pane options, which disappear with their pane, and the tree as a menu. `tmux.conf` uses both. */
export function tmuxDisplay(tmux: LocalTmux): Display {
  /** The last command for each option. */
  let written = new Set<string>();

  return {
    async show({ items, workspaceLabels }, { isWhole }) {
      const inTmux = items.filter(({ session }) => session);
      const commands = inTmux.flatMap(({ session, labels }) =>
        labelNames.map((name) => setting(["-p", "-t", `=${session}:`], name, labels[name])),
      );
      if (inTmux.length > 0)
        commands.push(
          setting(["-g"], "tower", workspaceLabels.tower),
          setting(["-g"], "tower_step", workspaceLabels.sb_step),
        );

      // A server without any of our sessions may exit before the next snapshot, and its options are then lost.
      const all = inTmux.length > 0 ? [...commands, ...menuOf(items)] : [];
      const isNew = (command: string[]): boolean => !written.has(command.join("\n"));
      const hasNewLabels = commands.some(isNew);
      const due = all.filter((command) => isWhole || isNew(command) || (hasNewLabels && command[2] === "-g"));

      const worked = await tmux.runAll(due);
      written = new Set(worked ? all.map((command) => command.join("\n")) : []);
    },
  };
}

/** Returns the command that sets an option. It is quiet, because the session may have just ended. */
function setting(scope: string[], name: string, value: string | undefined): string[] {
  return ["set-option", "-q", ...scope, ...(value ? ["--", `@${name}`, value] : ["-u", `@${name}`])];
}

/** Returns the commands that build the menu. It refers to options for its rows, so tmux never parses a label. */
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

function rowText({ labels, state }: DisplayItem): string {
  const { sb_indent, sb_name, sb_mark, sb_step } = labels;
  if (!state) return `${sb_mark}: ${sb_name}`;
  return `${"   ".repeat(depthOf(labels) - 1)}${sb_indent} ${marks[state]} ${joinFacts(sb_name, sb_mark, sb_step)}`;
}
