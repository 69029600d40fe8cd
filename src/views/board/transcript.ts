import type { TranscriptItem } from "../../api/transcript.ts";
import { oneLine, plainText } from "../../base/text.ts";
import type { TranscriptRow } from "./messages.ts";

const maxCharacters = 20_000;

/** Prepares a transcript item for the page, which needs short texts without control characters. */
export function rowOf({ cursor, role, text, calls, result, error }: TranscriptItem): TranscriptRow {
  return {
    cursor,
    role,
    text: shortened([text, error].filter(Boolean).join("\n\n")),
    isError: result?.isError || error !== undefined,
    calls: calls.map(({ id, name, args }) => {
      const texts = Object.values(args ?? {}).filter((value) => typeof value === "string");
      const gist = oneLine(texts.map((each) => each.slice(0, 160)).join(" "), 160);
      return { id, name: oneLine(name, 64), gist, args: shortened(JSON.stringify(args ?? {}, null, 2)) };
    }),
    call: result && { id: result.id, name: oneLine(result.name, 64) },
  };
}

export function shortened(text: string): string {
  const rest = text.length - maxCharacters;
  return plainText(text.slice(0, maxCharacters)) + (rest > 0 ? `\n\n… and ${rest} more characters.` : "");
}
