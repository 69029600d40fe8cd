import { basename, extname } from "node:path";
import { simple as walk } from "acorn-walk";
import type { WorkflowSource } from "../../api/params.ts";
import { LanesError } from "../../base/errors.ts";
import { type Reading, readTextFile } from "../../platform/text-file.ts";
import { fieldOf, groupsIn, memberOf, nameOf, textOf } from "./syntax.ts";
import { examineScript, type Finding } from "./validation.ts";

export async function readWorkflow(path: string, reading?: Reading): Promise<WorkflowSource> {
  const script = await readTextFile(path, reading);
  if (script.trim() === "")
    throw new LanesError("bad_input", `${path} is empty. Write a workflow in it first.`);
  return { name: basename(path, extname(path)), script, path };
}

/** The parts of a launch that a script writes as literals. */
export interface LiteralLaunch {
  agent?: string;
  model?: string;
  context?: string;
  hasGate?: boolean;
  /** The launch has a `model` that is only known when the script runs. */
  hasComputedModel?: boolean;
}

export function describeFinding({ name, path }: WorkflowSource, { message, line, column }: Finding): string {
  return `${[path ?? name, line, column].filter(Boolean).join(":")}: ${message}`;
}

/** Throws if a script is certain to fail. Otherwise returns what is known about the script before it runs. */
export function checkScript(source: WorkflowSource): { launches: LiteralLaunch[]; argNames: string[] } {
  const { program, errors } = examineScript(source.script);
  const fatal = errors.filter(({ isCaught }) => !isCaught).map((error) => describeFinding(source, error));
  const message = `${fatal.slice(0, 5).join("\n")} Fix the script and run it again.`;
  if (!program || fatal.length > 0) throw new LanesError("invalid_script", message);

  const launches: LiteralLaunch[] = [];
  const argNames: (string | undefined)[] = [];
  walk(program, {
    CallExpression(call) {
      for (const { params } of groupsIn(call).flat()) {
        const [agent, model, context, gate] = ["agent", "model", "context", "gate"].map((field) =>
          textOf(fieldOf(params, field)),
        );
        const hasComputedModel = !model && Boolean(fieldOf(params, "model"));
        if ((agent ?? model) && !fieldOf(params, "resume"))
          launches.push({ agent, model, context, hasGate: gate !== undefined, hasComputedModel });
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
