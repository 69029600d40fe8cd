import * as vscode from "vscode";
import { hasCode, LanesError, messageOf } from "../../base/errors.ts";
import { notify } from "../dialogs.ts";
import { remediesForPi } from "./first-run.ts";

/** The commands that act on all of the selected rows. */
const multiSelectCommands = ["apply", "applyWithCheck", "discard", "bringBack", "compare"];

/** Registers `piLanes.*` commands. This is the one place where an error becomes a notification. */
export function registerCommands(
  log: vscode.LogOutputChannel,
  commands: Record<string, (argument: never) => unknown>,
): vscode.Disposable {
  const registrations = Object.entries(commands).map(([name, command]) =>
    vscode.commands.registerCommand(`piLanes.${name}`, async (argument?: unknown, selection?: unknown) => {
      try {
        // When several rows are selected, VS Code passes all of them as the second argument.
        const isOnSeveral =
          multiSelectCommands.includes(name) && Array.isArray(selection) && selection.includes(argument);
        return await command((isOnSeveral ? selection : argument) as never);
      } catch (error) {
        log.error(error instanceof LanesError ? error.message : (error as Error));
        const remedies = hasCode(error, "no_pi") && name !== "installPi" ? remediesForPi() : {};
        const isUnexpected = !(error instanceof LanesError) || hasCode(error, "internal", "host_unreachable");
        void notify("error", messageOf(error), {
          ...remedies,
          "Run Doctor": hasCode(error, "old_node", "no_model", "no_backend") && ["doctor"],
          "Show Log": isUnexpected && ["showLog"],
        });
        return undefined;
      }
    }),
  );
  return vscode.Disposable.from(...registrations);
}
