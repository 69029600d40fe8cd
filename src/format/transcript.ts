import type { TranscriptItem } from "../api/transcript.ts";
import { lines } from "../base/text.ts";

/** Formats one item as plain text for a log, followed by a blank line. */
export function transcriptText({ role, text, calls, result, error }: TranscriptItem): string {
  const heading = result?.name ? `${result.name} ${result.isError ? "failed" : "gave"}` : role;
  const callLines = calls.map(({ name, args }) => `→ ${name} ${JSON.stringify(args)}`);
  return `${lines(`── ${heading}`, text.trimEnd(), ...callLines, error)}\n\n`;
}
