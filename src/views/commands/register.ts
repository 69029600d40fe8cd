import * as vscode from "vscode";
import { hasCode, LanesError, messageOf } from "../../protocol/errors.ts";
import { notify } from "../notifications.ts";

/** Registers `piLanes.*` commands. This is the one place where an error becomes a notification. */
export function registerCommands(
  log: vscode.LogOutputChannel,
  commands: Record<string, (argument?: unknown) => unknown>,
): vscode.Disposable {
  const registrations = Object.entries(commands).map(([name, command]) =>
    vscode.commands.registerCommand(`piLanes.${name}`, async (argument?: unknown) => {
      try {
        return await command(argument);
      } catch (error) {
        log.error(error instanceof LanesError ? error.message : (error as Error));
        void notify("error", messageOf(error), {
          "Run Doctor": hasCode(error, "no_pi", "old_node", "no_model", "no_backend") && ["doctor"],
          "Show Log": (!(error instanceof LanesError) || hasCode(error, "internal", "host_unreachable")) && [
            "showLog",
          ],
        });
        return undefined;
      }
    }),
  );
  return vscode.Disposable.from(...registrations);
}
