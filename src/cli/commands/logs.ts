import { once } from "node:events";
import { existsSync, unwatchFile, watchFile } from "node:fs";
import { hasEnded } from "../../api/runs.ts";
import { type Mask, maskFor } from "../../base/secrets.ts";
import { blocksOf, conversationOf, logText, proseOf, type Spoken } from "../../pi-support/session-entries.ts";
import { entriesIn } from "../../pi-support/session-file.ts";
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
  const { sessionFile: file } = await follower.client.call("child.get", { run, key });

  const printer = new Printer(file, invocation.json, maskFor(invocation.env));
  if (follows) {
    // A failure to print comes up again in the last round, below.
    watchFile(file, { interval: lookEveryMs }, () => printer.catchUp().catch(() => {}));
    const ended = follower.follow(run, (view) =>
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
  private readonly mask: Mask;
  private offset = 0;
  private printed = 0;
  private printing = Promise.resolve();

  constructor(file: string, asJson: boolean, mask: Mask) {
    this.file = file;
    this.asJson = asJson;
    this.mask = mask;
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

    // A last line that is no entry may be one that pi is still writing, and is read again.
    for await (const { entry, end } of entriesIn(this.file, this.offset)) {
      this.offset = end;
      for (const spoken of conversationOf([entry])) await this.print(this.mask(spoken));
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
