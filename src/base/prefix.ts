import { LanesError } from "./errors.ts";
import { oneLine } from "./text.ts";

interface Lookup {
  /** What the user is looking for, such as "run". */
  kind: string;
  /** What the user typed: usually an id, or the start of one. */
  typed: string;
  /** A sentence that tells the user how to find the right value. */
  advice: string;
}

/** Returns the only match of a lookup. Throws `not_found` if there are none or several, and says which. */
export function onlyMatch<Item>(matches: Item[], { kind, typed, advice }: Lookup): Item {
  if (matches.length === 1) return matches[0] as Item;

  const cause = matches.length === 0 ? `There is no ${kind}` : `More than one ${kind} matches`;
  throw new LanesError("not_found", `${cause} "${oneLine(typed, 80)}". ${advice}`);
}
