import assert from "node:assert/strict";
import * as fc from "fast-check";
import { LanesError } from "../src/base/errors.ts";
import { oneLine, plainText } from "../src/base/text.ts";
import { splitWords } from "../src/client/start-run.ts";
import { parseFrontmatter } from "../src/config/agents/frontmatter.ts";
import { nextDue, parseTiming } from "../src/config/timing.ts";
import { examineScript } from "../src/config/workflows/validation.ts";
import { endingOf } from "../src/orchestrator/adapters/agents/pi/ending.ts";
import { parseEntry } from "../src/pi-support/session-entries.ts";
import { parseSubagentCall } from "../src/tools/call.ts";

/** Text that is mostly made of the pieces which a parser cares about. */
function textOf(...pieces) {
  const piece = fc.oneof(
    { arbitrary: fc.constantFrom(...pieces), weight: 8 },
    fc.string({ unit: "binary", maxLength: 2 }),
  );
  return fc.array(piece, { maxLength: 24, size: "max" }).map((parts) => parts.join(""));
}

function holds(name, ...property) {
  it(name, async () => {
    await fc.assert(fc.property(...property), { seed: 10, numRuns: Number(process.env.FUZZ_RUNS ?? 400) });
  });
}

/** Gives what it parses to, or nothing if it is refused in the right way. */
function unlessRefused(parse, isRefusal) {
  try {
    return parse();
  } catch (error) {
    if (!isRefusal(error)) throw error;
  }
}

describe("whatever the input,", () => {
  const yaml = textOf(
    "tools",
    "description",
    "x",
    ":",
    ": ",
    "\n",
    "\t",
    " ",
    "- ",
    "[",
    "]",
    "{",
    '"',
    "'",
    "#",
    "*",
    "&a",
    "|",
    ">",
    ",",
    "!",
    "---",
  );

  holds("frontmatter is read, or refused with its line", yaml, (text) => {
    const parse = () => parseFrontmatter(`---\n${text}\n---\nBody`, ["tools", "description"]);
    assert.match(unlessRefused(parse, ({ message }) => /^line \d+: /.test(message))?.body ?? "Body", /Body$/);
  });

  holds(
    "an unquoted description is taken as it was typed",
    textOf("a", ": ", " #", "'", '"', "*", "[", "@", "\\"),
    (text) => {
      const prose = `A ${oneLine(text)}`.trim();
      assert.equal(
        parseFrontmatter(`---\ndescription: ${prose}\n---\n`, ["description"]).fields.description,
        prose,
      );
    },
  );

  const script = textOf(
    "await ",
    "runs.run(",
    "runs.all([",
    "runs.lanes([",
    '"a"',
    "{",
    "}",
    "key:",
    "agent:",
    "stages:",
    ",",
    ")",
    "]",
    ";",
    "\n",
    "const r = ",
    "r",
    ".output",
    "...",
    "return ",
    "() => ",
    "`${",
    "args",
  );
  holds("a script is found valid, or has its errors placed", script, (text) => {
    const { errors, warnings } = examineScript(text);
    for (const { message, line = 1 } of [...errors, ...warnings])
      assert.ok(message && line >= 1 && line <= text.split(/[\n\r\u2028\u2029]/).length);
  });

  const time = textOf(
    "0",
    "1",
    "30",
    "2031-02-",
    "+",
    "m",
    "d",
    ":",
    "T",
    "Z",
    " ",
    " * ",
    "*",
    "/",
    "-",
    ",",
    "L",
    "#",
    "@",
    "MON",
  );
  holds(
    "a timing is due in the future, or refused",
    fc.constantFrom("at", "every", "cron"),
    time,
    (field, text) => {
      const now = Date.parse("2030-01-01");
      const timing = unlessRefused(
        () => parseTiming({ [field]: text, zone: "Europe/Berlin" }, now),
        (error) => error instanceof LanesError,
      );
      assert.ok(!timing || nextDue(timing, now) > now);
    },
  );

  const field = fc.constantFrom(
    "agent",
    "task",
    "options",
    "action",
    "args",
    "async",
    "workflow",
    "run",
    "id",
    "gate",
    "__proto__",
  );
  const value = fc.oneof(fc.jsonValue({ maxDepth: 2 }), fc.json({ maxDepth: 2 }));
  holds("a model's call is understood, or shown the right one", fc.dictionary(field, value), (given) => {
    const call = unlessRefused(
      () => parseSubagentCall(given),
      ({ message }) => message.includes("Call it like this"),
    );
    for (const name of ["agent", "task", "action", "id"])
      assert.match(typeof call?.[name], /string|undefined/);
  });

  const message = fc.record({
    role: fc.constantFrom("user", "assistant", "toolResult"),
    content: fc.oneof(fc.string(), fc.constant([{ type: "toolCall", id: "1", name: "bash" }])),
    stopReason: fc.constantFrom("stop", "toolUse", "aborted", "error", undefined),
  });
  holds(
    "a session that is torn anywhere ends as its whole lines do",
    fc.array(message, { minLength: 1 }),
    fc.nat(),
    (messages, cut) => {
      const lines = messages.map((message) =>
        JSON.stringify({ type: "message", timestamp: "2030-01-01", message }),
      );
      const endingOfLines = (some) => endingOf(some.flatMap((line) => parseEntry(line) ?? []));
      const torn = lines.at(-1).slice(0, cut % lines.at(-1).length);
      assert.deepEqual(endingOfLines(lines.with(-1, torn)), endingOfLines(lines.slice(0, -1)));
    },
  );

  holds("no word of a template's arguments is lost", textOf('"', "'", " ", "a", "b c", "\n"), (text) => {
    const letters = (some) => some.replace(/["'\s]/g, "");
    assert.equal(letters(splitWords(text).join("")), letters(text));
  });

  holds(
    "plain text holds nothing for a terminal to act on",
    textOf("\x1b", "[", "]", "0;", "m", "\x07", "\x9b", "\r", "\u202e", "a"),
    (text) => {
      assert.doesNotMatch(plainText(text).replace(/[\t\n]/g, ""), /[\p{Cc}\u202a-\u202e]/u);
    },
  );
});
