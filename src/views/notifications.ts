import * as vscode from "vscode";
import { notificationText } from "./text.ts";

export type Level = "info" | "warning" | "error";

/** Buttons by title, each with the command that it runs and its argument. */
export type Actions = Record<string, [command: string, argument?: unknown] | undefined | false>;

export async function notify(level: Level, text: string, actions: Actions = {}): Promise<void> {
  const {
    showInformationMessage: info,
    showWarningMessage: warning,
    showErrorMessage: error,
  } = vscode.window;
  const titles = Object.keys(actions).filter((title) => actions[title]);

  const chosen = await { info, warning, error }[level](notificationText(text), ...titles);
  const action = chosen && actions[chosen];
  if (action) await vscode.commands.executeCommand(`piLanes.${action[0]}`, action[1]);
}
