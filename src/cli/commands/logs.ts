import { once } from "node:events";
import { createReadStream, existsSync, unwatchFile, watchFile } from "node:fs";
import { createInterface } from "node:readline";
import { LanesError } from "../../protocol/errors.ts";
import { hasEnded } from "../../protocol/runs.ts";
import {
  blocksOf,
  conversationOf,
  logText,
  parseEntry,
  proseOf,
  type Spoken,
} from "../../protocol/transcript.ts";
import { nameSome } from "../../protocol/wording.ts";
import { Follower } from "../follow.ts";
import type { Invocation } from "../invocation.ts";

const lookEveryMs = 100;

export async function logs(
  invocation: Invocation,
  run: string,
  key: string,
  follows: boolean,
): Promise<number> {
  invocation.requireRuns(run);
  const follower = new Follower(invocation, { quiet: true });
  const { id, children } = await follower.client.call("run.get", { run });
  const file = children.find((child) => child.key === key)?.sessionFile;
  if (!file) {
    const keys = nameSome(children.map((child) => child.key)) || "none";
    throw new LanesError("not_found", `Run ${id} has no child "${key}". Its children: ${keys}.`);
  }

  const printer = new Printer(file, invocation.json);
  if (follows) {
    // A failure to print comes up again in the last round, below.
    watchFile(file, { interval: lookEveryMs }, () => printer.catchUp().catch(() => {}));
    const ended = follower.follow(id, (view) =>
      view.children.some((child) => child.key === key && hasEnded(child.state)),
    );
    await Promise.all([printer.catchUp(), ended]).finally(() => unwatchFile(file));
  }

  await printer.catchUp();
  printer.close();
  return 0;
}

/** Prints a session file as it grows, holding one entry at a time. As JSON it is one array of messages. */
class Printer {
  private readonly file: string;
  private readonly asJson: boolean;
  private offset = 0;
  private printed = 0;
  private printing = Promise.resolve();

  constructor(file: string, asJson: boolean) {
    this.file = file;
    this.asJson = asJson;
  }

  catchUp(): Promise<void> {
    this.printing = this.printing.then(() => this.printRest());
    return this.printing;
  }

  close(): void {
    if (this.asJson) process.stdout.write(this.printed > 0 ? "\n]\n" : "[]\n");
    else if (this.printed === 0) console.error("It has not been given its task yet.");
  }

  private async printRest(): Promise<void> {
    if (!existsSync(this.file)) return;
    let next = this.offset;

    // One character for each byte, so that lengths are offsets.
    for await (const line of createInterface(
      createReadStream(this.file, { start: this.offset, encoding: "latin1" }),
    )) {
      const entry = parseEntry(Buffer.from(line, "latin1").toString());
      // A line that is no entry may be one that pi is still writing, so it is read again.
      if (entry) this.offset = next + line.length;
      next += line.length + 1;

      for (const spoken of conversationOf(entry ? [entry] : [])) await this.print(spoken);
    }
  }

  private async print({ timestamp, message }: Spoken): Promise<void> {
    const calls = blocksOf(message)
      .filter(({ type }) => type === "toolCall")
      .map(({ name, arguments: args }) => ({ name, args }));
    const { role, toolName: tool, isError, errorMessage: error } = message;
    const text = proseOf(message);

    const output = this.asJson
      ? `${this.printed > 0 ? "," : "["}\n${JSON.stringify({ at: timestamp, role, text, calls, tool, isError, error })}`
      : logText(message);

    this.printed++;
    if (!process.stdout.write(output)) await once(process.stdout, "drain");
  }
}
