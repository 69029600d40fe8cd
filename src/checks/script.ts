import { basename, extname } from "node:path";
import { type AnyNode, type CallExpression, type Program, parse } from "acorn";
import { simple as walk } from "acorn-walk";
import { LanesError } from "../protocol/errors.ts";
import type { WorkflowSource } from "../protocol/params.ts";
import { readTextFile } from "./text-file.ts";

export async function readWorkflow(path: string): Promise<WorkflowSource> {
  const script = await readTextFile(path);
  if (script.trim() === "")
    throw new LanesError("bad_input", `${path} is empty. Write a workflow in it first.`);
  return { name: basename(path, extname(path)), script, path };
}

/** The agent and model of a launch, where the script spells them out. */
export interface LiteralLaunch {
  agent?: string;
  model?: string;
}

/** Refuses a script that does not parse, and tells what can be known of it before it runs. */
export function checkScript(source: WorkflowSource): { launches: LiteralLaunch[]; argNames: string[] } {
  const launches: LiteralLaunch[] = [];
  const argNames: unknown[] = [];

  walk(parseScript(source), {
    CallExpression(call) {
      for (const params of launchParams(call)) {
        launches.push({ agent: literalField(params, "agent"), model: literalField(params, "model") });
      }
    },
    MemberExpression({ object, property, computed }) {
      if (nameOf(object) === "args" && !computed) argNames.push(nameOf(property));
    },
    VariableDeclarator({ id, init }) {
      if (!init || nameOf(init) !== "args" || id.type !== "ObjectPattern") return;
      for (const property of id.properties)
        if (property.type === "Property") argNames.push(nameOf(property.key));
    },
  });
  return { launches, argNames: [...new Set(argNames.map(String))] };
}

function parseScript({ name, path, script }: WorkflowSource): Program {
  try {
    return parse(script, {
      ecmaVersion: "latest",
      allowAwaitOutsideFunction: true,
      allowReturnOutsideFunction: true,
    });
  } catch (error) {
    const { message, loc } = error as SyntaxError & { loc?: { line: number; column: number } };
    const place = [path ?? name, ...(loc ? [loc.line, loc.column + 1] : [])].join(":");
    const cause = message.replace(/ \(\d+:\d+\)$/, "");
    throw new LanesError(
      "invalid_script",
      `Syntax error at ${place}: ${cause}. Mend the script and run it again.`,
    );
  }
}

function launchParams({ callee, arguments: args }: CallExpression): AnyNode[] {
  if (callee.type !== "MemberExpression" || nameOf(callee.object) !== "runs") return [];

  const method = nameOf(callee.property);
  if (method === "run") return args.slice(1, 2);
  if (method === "all" && args[0]?.type === "ArrayExpression")
    return args[0].elements.filter((item) => !!item);
  return [];
}

function literalField(object: AnyNode, field: string): string | undefined {
  if (object.type !== "ObjectExpression") return undefined;

  // The last one wins, and a spread may hold anything.
  const last = object.properties.findLast(
    (property) => property.type === "SpreadElement" || (!property.computed && nameOf(property.key) === field),
  );
  const value = last?.type === "Property" && last.value.type === "Literal" ? last.value.value : undefined;
  return typeof value === "string" ? value : undefined;
}

function nameOf(node: AnyNode): unknown {
  if (node.type === "Identifier") return node.name;
  return node.type === "Literal" ? node.value : undefined;
}
