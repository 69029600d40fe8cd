import { tokenizer, tokTypes } from "acorn";

/** What may be written at a place in a script. */
export type Slot =
  | { type: "member"; of: string }
  /** A field of a variable that holds a child's result. */
  | { type: "resultField" }
  /** `isKeyed` says that the key is among the params, not before them. */
  | { type: "param"; isKeyed: boolean }
  | { type: "laneField" }
  | { type: "agentName" }
  | { type: "name" }
  /** Within a string or a comment. */
  | { type: "text" };

interface TerminalOpening {
  bracket: string;
  /** The three tokens before it, such as `runs.run` or `,stages:`. */
  after: string;
}

/** Goes by the tokens before the word, since a script that is being typed seldom parses. */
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
  const call = startsField ? callAround(openingsIn(tokens)) : undefined;
  if (!call) return { type: "name" };
  return call === "runs.lanes" ? { type: "laneField" } : { type: "param", isKeyed: call !== "runs.run" };
}

/** `undefined` if the text ends in a string or a comment. A name is added, to see whether it comes out as one. */
function tokensOf(text: string): string[] | undefined {
  const source = `${text}x`;
  try {
    const tokens = [...tokenizer(source, { ecmaVersion: "latest" })];
    if (tokens.at(-1)?.type !== tokTypes.name || tokens.at(-1)?.end !== source.length) return undefined;
    return tokens
      .slice(0, -1)
      .map(({ type, start, end }) => (type === tokTypes.template ? "" : source.slice(start, end)));
  } catch {
    return undefined;
  }
}

function openingsIn(tokens: string[]): TerminalOpening[] {
  const open: TerminalOpening[] = [];
  for (const [index, token] of tokens.entries()) {
    if (["(", "[", "{", "${"].includes(token))
      open.push({ bracket: token, after: tokens.slice(Math.max(0, index - 3), index).join("") });
    else if ([")", "]", "}"].includes(token)) open.pop();
  }
  return open;
}

/** The launch, or the stages of a lane, in whose first object this is. */
function callAround(open: TerminalOpening[]): string | undefined {
  const start = open.findLastIndex(({ after }) => /^runs\.(run|all|lanes)$|stages:$/.test(after));
  const objects = open
    .slice(start + 1)
    .filter(({ bracket, after }) => bracket === "{" && !after.endsWith("=>"));
  return objects.length === 1 && objects[0] === open.at(-1) ? open[start]?.after : undefined;
}
