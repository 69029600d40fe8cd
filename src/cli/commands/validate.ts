import { resolve } from "node:path";
import { plainText } from "../../base/text.ts";
import { describeFinding, readWorkflow } from "../../config/workflows/script.ts";
import { examineScript } from "../../config/workflows/validation.ts";
import type { Invocation } from "../invocation.ts";

export async function validate(invocation: Invocation, file: string): Promise<number> {
  const source = await readWorkflow(resolve(invocation.cwd, file), { mayBeStream: true });
  const { warnings, ...found } = examineScript(source.script);
  const errors = found.errors.map(({ isCaught: _, ...error }) => error);
  const ok = errors.length === 0;

  const named = { ...source, path: file };
  invocation.print({ ok, errors, warnings }, () =>
    [
      ...errors.map((error) => describeFinding(named, error)),
      ...warnings.map((warning) =>
        describeFinding(named, { ...warning, message: `Warning: ${warning.message}` }),
      ),
      ...(ok ? [`${file} is valid.`] : []),
    ].map(plainText),
  );
  return ok ? 0 : 1;
}
