import { oneLine } from "../base/text.ts";

// Text from a model or a repository must stay plain text, even where VS Code finds markup in a string.

/** Escapes `[text](command:…)`, which a notification would turn into a link that runs the command. */
export function notificationText(text: string): string {
  return oneLine(text, 900).replaceAll("](", "]\u200b(");
}

/** Escapes `$(name)`, which a quick pick would turn into an icon. */
export function pickText(text: string): string {
  return oneLine(text).replaceAll("$(", "\\$(");
}
