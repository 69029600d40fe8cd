import { mkdir, stat } from "node:fs/promises";
import { dirname } from "node:path";
import writeFileAtomic from "write-file-atomic";
import { ifMissing, isStoreFailure, messageOf } from "../../base/errors.ts";
import { isWithin } from "../../platform/project.ts";
import type { RunChild } from "../state/run.ts";
import type { Success } from "../storage/schemas/entries.ts";

/** Saves an answer to the child's `output` file. If that fails, the answer is returned inline. */
export async function saveOutput({ run, child }: RunChild, answer: Success): Promise<Success> {
  const { plan, prompt, success } = child;
  const path = plan.output?.path;
  // An answer to a later comment must not replace the child's first report.
  if (!path || success) return { ...answer, outputPath: success?.outputPath };

  try {
    const isChildsOwn = ((await stat(path).catch(ifMissing))?.mtimeMs ?? 0) > prompt.givenAt;
    const { structuredOutput, output } = answer;
    const text = structuredOutput === undefined ? output : `${JSON.stringify(structuredOutput, null, 2)}\n`;

    await mkdir(dirname(path), { recursive: true });
    if (!isChildsOwn) await writeFileAtomic(path, text);
    return { ...answer, outputPath: path };
  } catch (error) {
    if (isStoreFailure(error) && isWithin(run.layout.folder, path)) throw error;
    run.note(`The output of "${plan.key}" could not be saved, so it is returned inline: ${messageOf(error)}`);
    return answer;
  }
}
