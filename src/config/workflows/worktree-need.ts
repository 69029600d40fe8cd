import { simple as walk } from "acorn-walk";
import type { Json } from "../../base/json.ts";
import { literalOf, memberOf } from "./syntax.ts";
import { examineScript } from "./validation.ts";

/** With any of these params, a worktree does not start from the plain `HEAD` of the run's checkout. */
const otherStarts = ["baseRef", "snapshot", "cwd", "resume"];

/**
 * Returns whether a script or its args ask for a worktree that starts from `HEAD` of the run's own checkout.
 * `isDefault` means that the run gives every child a worktree. Only literal values are found.
 */
export function asksForPlainWorktree(script: string, args: Json, isDefault: boolean): boolean {
  const isPlain = (names: (string | undefined)[], values: Record<string, unknown>): boolean => {
    const namesWorktree = names.includes("worktree") || names.includes("isolation");
    const isIsolated = namesWorktree
      ? values.worktree === true || values.isolation === "worktree"
      : isDefault;
    const isWanted = isIsolated && names.includes("agent");
    // A spread has no name, and may hold anything.
    return isWanted && names.every((name) => name !== undefined && !otherStarts.includes(name));
  };
  const isInArgs = (value: Json): boolean =>
    typeof value === "object" &&
    value !== null &&
    (isPlain(Object.keys(value), value as Record<string, Json>) || Object.values(value).some(isInArgs));

  let isFound = isInArgs(args);
  const { program } = examineScript(script);
  if (program)
    walk(program, {
      ObjectExpression(object) {
        isFound ||= isPlain(object.properties.map(memberOf), literalOf(object) as Record<string, unknown>);
      },
    });
  return isFound;
}
