import * as vscode from "vscode";
import { notificationText } from "./text.ts";

export type Level = "info" | "warning" | "error";

/** Maps each button's title to its command and argument. A button with a falsy value is not shown. */
export type Actions = Record<string, [command: string, argument?: unknown] | undefined | false>;

export async function notify(level: Level, text: string, actions: Actions = {}): Promise<void> {
  const { showInformationMessage, showWarningMessage, showErrorMessage } = vscode.window;
  const show = { info: showInformationMessage, warning: showWarningMessage, error: showErrorMessage }[level];
  const titles = Object.keys(actions).filter((title) => actions[title]);

  const chosen = await show(notificationText(text), ...titles);
  const action = chosen && actions[chosen];
  if (action) await vscode.commands.executeCommand(`piLanes.${action[0]}`, action[1]);
}
