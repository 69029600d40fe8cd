import { basename, extname } from "node:path";
import { simple as walk } from "acorn-walk";
import type { WorkflowSource } from "../../api/params.ts";
import { LanesError } from "../../base/errors.ts";
import { type Reading, readTextFile } from "../../platform/text-file.ts";
import { fieldOf, groupsIn, memberOf, nameOf, textOf } from "./syntax.ts";
import { examine, type Finding } from "./validation.ts";

export async function readWorkflow(path: string, reading?: Reading): Promise<WorkflowSource> {
  const script = await readTextFile(path, reading);
  if (script.trim() === "")
    throw new LanesError("bad_input", `${path} is empty. Write a workflow in it first.`);
  return { name: basename(path, extname(path)), script, path };
}

/** What a script spells out of a launch. */
export interface LiteralLaunch {
  agent?: string;
  model?: string;
  context?: string;
  hasGate?: boolean;
  /** It has a `model` that only running the script would tell. */
  hasComputedModel?: boolean;
}

export function describeFinding({ name, path }: WorkflowSource, { message, line, column }: Finding): string {
  return `${[path ?? name, line, column].filter(Boolean).join(":")}: ${message}`;
}

/** Refuses a script that is bound to fail, and tells what can be known of it before it runs. */
export function checkScript(source: WorkflowSource): { launches: LiteralLaunch[]; argNames: string[] } {
  const { program, errors } = examine(source.script);
  const fatal = errors.filter(({ isCaught }) => !isCaught).map((error) => describeFinding(source, error));
  if (!program || fatal.length > 0)
    throw new LanesError(
      "invalid_script",
      `${fatal.slice(0, 5).join("\n")} Mend the script and run it again.`,
    );

  const launches: LiteralLaunch[] = [];
  const argNames: (string | undefined)[] = [];
  walk(program, {
    CallExpression(call) {
      for (const { params } of groupsIn(call).flat()) {
        const [agent, model, context, gate] = ["agent", "model", "context", "gate"].map((field) =>
          textOf(fieldOf(params, field)),
        );
        if ((agent ?? model) && !fieldOf(params, "resume"))
          launches.push({
            agent,
            model,
            context,
            hasGate: gate !== undefined,
            hasComputedModel: !model && Boolean(fieldOf(params, "model")),
          });
      }
    },
    MemberExpression(read) {
      if (nameOf(read.object) === "args") argNames.push(memberOf(read));
    },
    VariableDeclarator({ id, init }) {
      if (nameOf(init) === "args" && id.type === "ObjectPattern")
        argNames.push(...id.properties.map(memberOf));
    },
  });
  return { launches, argNames: [...new Set(argNames.filter((name) => name !== undefined))] };
}
