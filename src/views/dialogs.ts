import * as vscode from "vscode";
import { messageOf } from "../base/errors.ts";
import { plainText } from "../base/text.ts";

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
