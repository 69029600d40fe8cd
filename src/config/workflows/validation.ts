import { type AnyNode, type CallExpression, type MemberExpression, type Program, parse } from "acorn";
import { fullAncestor as walk } from "acorn-walk";
import { baseRef, childKey } from "../../api/params.ts";
import { describeIssues } from "../../base/errors.ts";
import { oneLine } from "../../base/text.ts";
import { withTimeLimit } from "../../base/time-limit.ts";
import { objectionTo } from "../pi-subagents/param-names.ts";
import {
  calleeOf,
  elementsOf,
  fieldOf,
  groupsIn,
  isFunction,
  literalOf,
  memberOf,
  nameOf,
  textOf,
  type WrittenLaunch,
} from "./syntax.ts";

/** Lines and columns count from 1. */
export interface Finding {
  message: string;
  line?: number;
  column?: number;
}

interface Examination {
  /** Absent after a syntax error. */
  program?: Program;
  /** An error with `isCaught` is inside a `try`, so the script may handle it. */
  errors: (Finding & { isCaught?: boolean })[];
  warnings: Finding[];
}

/** Finds the obvious errors in a script without running it. */
export function examineScript(script: string): Examination {
  const tooLong = {
    message:
      "The script takes too long to check. Move its data into args, or into files that its children read.",
  };
  return withTimeLimit(() => examineWhole(script)) ?? { errors: [tooLong], warnings: [] };
}

function examineWhole(script: string): Examination {
  try {
    const program = parse(script, {
      ecmaVersion: "latest",
      locations: true,
      allowAwaitOutsideFunction: true,
      allowReturnOutsideFunction: true,
    });
    return { program, ...new Examiner(program).findings() };
  } catch (error) {
    const { message, loc } = error as SyntaxError & { loc?: { line: number; column: number } };
    const place = loc && { line: loc.line, column: loc.column + 1 };
    return {
      errors: [{ message: `Syntax error: ${message.replace(/ \(\d+:\d+\)$/, "")}.`, ...place }],
      warnings: [],
    };
  }
}

const resultFields = [
  "output",
  "ok",
  "error",
  "runId",
  "structuredOutput",
  "outputReference",
  "artifactPaths",
];

class Examiner {
  private readonly program: Program;
  private readonly errors: Examination["errors"] = [];
  private readonly warnings: Finding[] = [];
  /** The value of each variable, by name. It is `undefined` if the variable is declared twice or assigned to. */
  private readonly values = new Map<string, AnyNode | undefined>();
  private ancestors: AnyNode[] = [];

  constructor(program: Program) {
    this.program = program;
  }

  findings(): Omit<Examination, "program"> {
    walk(this.program, (node, _state, ancestors) => this.noteValue(node, ancestors.at(-2)));
    walk(this.program, (node, _state, ancestors) => {
      this.ancestors = ancestors;
      this.check(node);
    });

    const byPlace = (a: Finding, b: Finding): number =>
      Number(a.line) - Number(b.line) || Number(a.column) - Number(b.column);
    return { errors: this.errors.sort(byPlace), warnings: this.warnings.sort(byPlace) };
  }

  private noteValue(node: AnyNode, parent: AnyNode | undefined): void {
    if (node.type === "AssignmentExpression" && node.left.type === "MemberExpression")
      this.values.set(nameOf(node.left.object) ?? "", undefined);
    if (node.type !== "Identifier" || !parent || !isBoundBy(node, parent)) return;

    const value =
      parent.type === "VariableDeclarator" && !this.values.has(node.name) ? parent.init : undefined;
    this.values.set(node.name, value ?? undefined);
  }

  private check(node: AnyNode): void {
    if (node.type === "CallExpression" && !this.values.has(calleeOf(node)?.split(".")[0] ?? "runs"))
      this.checkCall(node);
    if (node.type === "MemberExpression") this.checkRead(node);
    if (node.type === "ImportExpression")
      this.fault(node, "A script cannot import anything. Pass what it needs in args.");
    if (node.type === "ReturnStatement" && node.argument && !this.ancestors.some(isFunction))
      this.checkJson(node.argument);

    if (isFunction(node) && "async" in node && node.async)
      this.warnings.push(finding(node, "A nested async function works here, but pi-subagents rejects it."));
  }

  private checkCall(call: CallExpression): void {
    const callee = calleeOf(call) ?? "";
    if (/^(runs\.(run|all|lanes|steer|host)|state\.set|emit)$/.test(callee))
      for (const value of call.arguments) this.checkJson(value);
    if (/^(runs\.(steer|host)|state\.[gs]et)$/.test(callee)) this.checkKey(call.arguments[0]);

    for (const group of groupsIn(call)) {
      const seen = new Set<string | undefined>();
      for (const launch of group) {
        const { key } = launch;
        const text = textOf(key);
        if (key && text !== undefined && seen.has(text))
          this.fault(key, `The key "${oneLine(text)}" is in this group twice. Give each child its own key.`);
        seen.add(text);
        this.checkKey(key);
        this.checkParams(launch);
      }
    }
  }

  private checkKey(key: AnyNode | undefined): void {
    if (key?.type === "ObjectExpression")
      this.fault(key, 'The key comes first, as in runs.run("scan", { agent, task }).');

    const value = key?.type === "Literal" ? key.value : textOf(key);
    const checked = childKey.safeParse(typeof value === "string" ? value : "");
    if (key && value !== undefined && !checked.success)
      this.fault(key, `The key "${oneLine(String(value))}" ${describeIssues(checked.error)}.`);
  }

  private checkParams({ params, others }: WrittenLaunch): void {
    const ref = fieldOf(params, "baseRef");
    const checked = baseRef.optional().safeParse(textOf(ref));
    if (ref && !checked.success) this.fault(ref, `baseRef ${describeIssues(checked.error)}.`);

    for (const property of params?.type === "ObjectExpression" ? params.properties : []) {
      const name = memberOf(property);
      if (name === undefined || others.includes(name) || property.type !== "Property") continue;

      const objection = objectionTo(name, literalOf(property.value));
      if (objection) this.fault(property, objection);
    }
  }

  private checkRead(read: MemberExpression): void {
    const field = memberOf(read);
    const value = read.object.type === "Identifier" ? this.values.get(read.object.name) : read.object;
    if (field === undefined || this.values.has("runs")) return;

    if (calleeOf(value) === "runs.run" && resultFields.includes(field))
      this.fault(
        read.property,
        `This reads .${field} from a launch that was not awaited. Write (await runs.run(…)).${field}.`,
      );

    const isGroup = value?.type === "AwaitExpression" && calleeOf(value.argument) === "runs.all";
    if (isGroup && !(field in []) && !/^\d+$/.test(field))
      this.fault(
        read.property,
        `runs.all returns an array of results, which has no .${oneLine(field)}. Use an index, or destructure it.`,
      );
  }

  private checkJson(value: AnyNode): void {
    const what = nonJson(value);
    if (what) this.fault(value, `This is ${what}, and only JSON can leave a script.`);

    const fields = value.type === "ObjectExpression" ? value.properties : [];
    // An object with `toJSON` may hold anything. A getter is allowed, because JSON takes its value.
    if (fields.some((field) => memberOf(field) === "toJSON")) return;
    for (const field of fields)
      if (field.type === "Property" && field.kind === "init") this.checkJson(field.value);
    for (const element of elementsOf(value)) this.checkJson(element);
  }

  private fault(node: AnyNode, message: string): void {
    const isCaught = this.ancestors.some((each, index) =>
      each.type === "TryStatement"
        ? each.handler && each.block === this.ancestors[index + 1]
        : each.type === "MemberExpression" && memberOf(each) === "catch",
    );
    this.errors.push({ ...finding(node, message), isCaught });
  }
}

function finding({ loc }: AnyNode, message: string): Finding {
  return { message, line: loc?.start.line, column: (loc?.start.column ?? 0) + 1 };
}

function isBoundBy(name: AnyNode, parent: AnyNode): boolean {
  const places = parent as Partial<Record<"id" | "left" | "param" | "params", AnyNode | AnyNode[]>>;
  const isOperand = parent.type === "BinaryExpression" || parent.type === "LogicalExpression";
  const isInPattern = ["ArrayPattern", "ObjectPattern", "RestElement"].includes(parent.type);
  return (
    isInPattern || (!isOperand && [places.id, places.left, places.param, places.params].flat().includes(name))
  );
}

function nonJson(node: AnyNode): string | undefined {
  if (isFunction(node) || node.type === "ClassExpression") return "a function";
  if (node.type === "Literal") return node.bigint ? "a bigint" : node.regex && "a regular expression";
  if (calleeOf(node) === "Symbol") return "a symbol";

  const name = nameOf(node.type === "NewExpression" ? node.callee : node) ?? "";
  if (node.type === "NewExpression") return ["Map", "Set", "RegExp"].includes(name) ? `a ${name}` : undefined;
  return name === "NaN" || name === "Infinity" ? name : undefined;
}
