import { oneLine } from "../base/text.ts";

// What a model or a repository wrote must stay text, also where VS Code reads markup in a plain string.

/** A notification turns `[text](command:…)` into a link that runs the command. */
export function notificationText(text: string): string {
  return oneLine(text, 900).replaceAll("](", "]\u200b(");
}

/** A quick pick turns `$(name)` into an icon. */
export function pickText(text: string): string {
  return oneLine(text).replaceAll("$(", "\\$(");
}
