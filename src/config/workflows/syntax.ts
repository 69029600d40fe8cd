import type { AnyNode, CallExpression } from "acorn";

// Reads values from a script's syntax tree. A value that is only known at run time is `undefined`.

export function nameOf(node: AnyNode | null | undefined): string | undefined {
  return node?.type === "Identifier" ? node.name : undefined;
}

export function textOf(node: AnyNode | null | undefined): string | undefined {
  if (node?.type === "TemplateLiteral")
    return node.expressions.length === 0 ? (node.quasis[0]?.value.cooked ?? undefined) : undefined;
  return node?.type === "Literal" && typeof node.value === "string" ? node.value : undefined;
}

export function literalOf(node: AnyNode): unknown {
  if (node.type === "ArrayExpression") return elementsOf(node).map(literalOf);
  if (node.type !== "ObjectExpression") return node.type === "Literal" ? node.value : textOf(node);

  const fields = node.properties.flatMap((property) => {
    const name = memberOf(property);
    return name !== undefined && property.type === "Property" ? [[name, literalOf(property.value)]] : [];
  });
  return Object.fromEntries(fields.filter(([, value]) => value !== undefined));
}

/** Returns the name in `a.name`, `a["name"]` or `{ name: … }`. */
export function memberOf(node: AnyNode): string | undefined {
  if (node.type !== "MemberExpression" && node.type !== "Property") return undefined;
  const key = node.type === "Property" ? node.key : node.property;
  return (node.computed ? undefined : nameOf(key)) ?? textOf(key);
}

/** Returns the name of the called function, such as "runs.run" or "emit". */
export function calleeOf(node: AnyNode | null | undefined): string | undefined {
  if (node?.type !== "CallExpression") return undefined;
  const { callee } = node;
  return callee.type === "MemberExpression" ? `${nameOf(callee.object)}.${memberOf(callee)}` : nameOf(callee);
}

export function fieldOf(object: AnyNode | undefined, field: string): AnyNode | undefined {
  if (object?.type !== "ObjectExpression") return undefined;

  // The last property of that name wins, and a spread may hold any property.
  const last = object.properties.findLast((property) => (memberOf(property) ?? field) === field);
  return last?.type === "Property" && memberOf(last) === field ? last.value : undefined;
}

export function elementsOf(node: AnyNode | undefined): AnyNode[] {
  return node?.type === "ArrayExpression" ? node.elements.filter((element) => element !== null) : [];
}

export interface WrittenLaunch {
  key?: AnyNode;
  params?: AnyNode;
  /** The fields of the params object that are not params, such as `key`. */
  others: string[];
}

/** Returns the launches of a call, in groups within which keys must differ. The lanes themselves form one group. */
export function groupsIn(call: CallExpression): WrittenLaunch[][] {
  const [first, second] = call.arguments;
  const groupOf = (list: AnyNode | undefined, others = ["key"]): WrittenLaunch[] =>
    elementsOf(list).map((params) => ({ key: fieldOf(params, "key"), params, others }));

  switch (calleeOf(call)) {
    case "runs.run":
      return [[{ key: first, params: second, others: [] }]];
    case "runs.all":
      return [groupOf(first)];
    case "runs.lanes":
      return [
        groupOf(first, ["key", "stages"]),
        ...elementsOf(first).map((lane) => groupOf(fieldOf(lane, "stages"), ["key", "needsChanges"])),
      ];
    default:
      return [];
  }
}

export function isFunction({ type }: AnyNode): boolean {
  return (
    type === "FunctionDeclaration" || type === "FunctionExpression" || type === "ArrowFunctionExpression"
  );
}
