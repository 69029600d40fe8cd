import * as vscode from "vscode";
import { messageOf } from "../base/errors.ts";
import { oneLine, plainText } from "../base/text.ts";

// Text from a model or a repository must stay plain text, even where VS Code finds markup in a string.

/** Escapes `[text](command:…)`, which a notification would turn into a link that runs the command. */
export function notificationText(text: string): string {
  return oneLine(text, 900).replaceAll("](", "]\u200b(");
}

/** Escapes `$(name)`, which a quick pick would turn into an icon. */
export function pickText(text: string): string {
  return oneLine(text).replaceAll("$(", "\\$(");
}

/** Shows an input box that stays open when it loses the focus. With `ifEmpty`, it refuses empty text. */
export async function askText(
  title: string,
  prompt?: string,
  { ifEmpty, ...options }: vscode.InputBoxOptions & { ifEmpty?: string } = {},
): Promise<string | undefined> {
  const validateInput = (text: string): string | undefined => (text.trim() ? undefined : ifEmpty);
  return vscode.window.showInputBox({ title, prompt, ignoreFocusOut: true, validateInput, ...options });
}

/** Shows an error in a modal dialog, and returns the button that the user chose. */
export async function askAfterError(
  title: string,
  error: unknown,
  buttons: string[],
): Promise<string | undefined> {
  const detail = plainText(messageOf(error));
  return vscode.window.showWarningMessage(title, { modal: true, detail }, ...buttons);
}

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
