import { createInterface } from "node:readline/promises";
import { plainText } from "../base/text.ts";

export function canAsk(): boolean {
  return Boolean(process.stdin.isTTY && process.stderr.isTTY);
}

export async function askYesOrNo(question: string): Promise<boolean | undefined> {
  const prompt = createInterface({ input: process.stdin, output: process.stderr });

  try {
    while (true) {
      const answer = await prompt.question(`${plainText(question)} [y/n] `);
      if (/^\s*(y|yes|n|no)\s*$/i.test(answer)) return /y/i.test(answer);
    }
  } catch {
    // The user pressed Ctrl-C or Ctrl-D, which counts as no answer.
    return undefined;
  } finally {
    prompt.close();
  }
}
