import { tokenizer, tokTypes } from "acorn";

/** The kind of thing that can be written at a position in a script. */
export type Slot =
  | { type: "member"; of: string }
  /** A field of a variable that holds a child's result. */
  | { type: "resultField" }
  /** `isKeyed` is true when the key is one of the params, and not a separate argument. */
  | { type: "param"; isKeyed: boolean }
  | { type: "laneField" }
  | { type: "agentName" }
  | { type: "name" }
  /** The position is inside a string or a comment. */
  | { type: "text" };

interface OpenBracket {
  bracket: string;
  /** The three tokens before the bracket, such as `runs.run` or `,stages:`. */
  after: string;
}

/** Classifies the position at the end of the text. It reads tokens, because an unfinished script seldom parses. */
export function slotAt(before: string): Slot {
  if (/\bagent\s*:\s*["'`][\w.-]*$/.test(before.slice(-200))) return { type: "agentName" };

  const stem = before.slice(0, before.length - (/[\w$]*$/.exec(before.slice(-200))?.[0].length ?? 0));
  const tokens = tokensOf(stem);
  if (!tokens) return { type: "text" };

  const [owner = "", dot] = tokens.slice(-2);
  if (dot === "." || dot === "?.") {
    const declaration = `${owner} = await runs . run (`;
    return ` ${tokens.join(" ")}`.includes(` ${declaration}`)
      ? { type: "resultField" }
      : { type: "member", of: owner };
  }

  const startsField = tokens.at(-1) === "{" || tokens.at(-1) === ",";
  const call = startsField ? callAround(openBracketsIn(tokens)) : undefined;
  if (!call) return { type: "name" };
  return call === "runs.lanes" ? { type: "laneField" } : { type: "param", isKeyed: call !== "runs.run" };
}

/** Returns `undefined` if the text ends in a string or a comment. An appended `x` is then not a name token. */
function tokensOf(text: string): string[] | undefined {
  const source = `${text}x`;
  try {
    const tokens = [...tokenizer(source, { ecmaVersion: "latest" })];
    if (tokens.at(-1)?.type !== tokTypes.name || tokens.at(-1)?.end !== source.length) return undefined;
    return tokens
      .slice(0, -1)
      .map(({ type, start, end }) => (type === tokTypes.template ? "" : source.slice(start, end)));
  } catch {
    // The tokenizer throws on an unterminated string or comment.
    return undefined;
  }
}

function openBracketsIn(tokens: string[]): OpenBracket[] {
  const open: OpenBracket[] = [];
  for (const [index, token] of tokens.entries()) {
    if (["(", "[", "{", "${"].includes(token))
      open.push({ bracket: token, after: tokens.slice(Math.max(0, index - 3), index).join("") });
    else if ([")", "]", "}"].includes(token)) open.pop();
  }
  return open;
}

/** Returns the enclosing `runs.*` call or `stages:` list, if the position is directly inside one of its objects. */
function callAround(open: OpenBracket[]): string | undefined {
  const start = open.findLastIndex(({ after }) => /^runs\.(run|all|lanes)$|stages:$/.test(after));
  const objects = open
    .slice(start + 1)
    .filter(({ bracket, after }) => bracket === "{" && !after.endsWith("=>"));
  return objects.length === 1 && objects[0] === open.at(-1) ? open[start]?.after : undefined;
}
