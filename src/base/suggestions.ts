import { distance } from "fastest-levenshtein";

/** Returns a sentence that suggests the names closest to a mistyped name, or "" if there are no names. */
export function suggest(typed: string, names: Iterable<string>, most = 3): string {
  const wanted = typed.slice(0, 200).toLowerCase();
  const ranked = [...new Set(names)]
    .map((name) => ({ name, distance: distance(wanted, name.toLowerCase()) }))
    .sort((a, b) => a.distance - b.distance);

  const [best] = ranked;
  if (!best) return "";

  const near = ranked.filter((each) => each.distance <= best.distance + 1).slice(0, most);
  const list = new Intl.ListFormat("en", { type: "disjunction" }).format(near.map(({ name }) => `"${name}"`));
  return `Did you mean ${list}?`;
}
