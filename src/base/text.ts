/** Node's own pattern for escape sequences takes quadratic time. `plainText` makes any other sequence harmless. */
const escapeSequence =
  // biome-ignore lint/suspicious/noControlCharactersInRegex: this pattern exists to match them
  /(?:\x1b\[|\x9b)[0-?]{0,64}[ -/]{0,8}[@-~]|\x1b\][^\x07\x1b]{0,4096}(?:\x07|\x1b\\)|\x1b[()][0-B]/g;

/** Removes escape sequences, and all control characters except tab and newline, so that a terminal only prints. */
export function plainText(text: string): string {
  return text.replace(escapeSequence, "").replace(/[^\P{Cc}\t\n]|[\u202a-\u202e\u2066-\u2069]/gu, "");
}

/** Returns one line of plain text for a row or a title, with an ellipsis if the text was cut. */
export function oneLine(text: string, width = 200): string {
  const characters = [
    ...plainText(text.slice(0, width * 8))
      .replace(/\s+/g, " ")
      .trim(),
  ];
  return characters.length > width ? `${characters.slice(0, width - 1).join("")}…` : characters.join("");
}

export function count(amount: number, singular: string, plural = `${singular}s`): string {
  return `${amount} ${amount === 1 ? singular : plural}`;
}

export function nameSome(names: string[], most = 10): string {
  const rest = names.length - most;
  return names.slice(0, most).join(", ") + (rest > 0 ? ` and ${rest} more` : "");
}

export function describeDuration(ms: number): string {
  const seconds = Math.max(0, Math.round(ms / 1000));
  const minutes = Math.floor(seconds / 60);
  if (minutes === 0) return `${seconds}s`;
  return minutes < 60 ? `${minutes}m ${seconds % 60}s` : `${Math.floor(minutes / 60)}h ${minutes % 60}m`;
}

export function joinFacts(...facts: (string | false | undefined)[]): string {
  return facts.filter(Boolean).join(" · ");
}

export function lines(...texts: (string | false | undefined)[]): string {
  return plainText(texts.filter(Boolean).join("\n"));
}
