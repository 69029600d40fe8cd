import type { Json } from "../../base/json.ts";
import type { Entry } from "./schemas/entries.ts";

/** What an entry does to a mission's state. A change with no value removes the name. */
export function missionChangesIn(entry: Entry): { mission: string; name: string; value?: Json }[] {
  if (entry.type === "script.rewound") return entry.restores;
  return entry.type === "script.answered" && entry.sets ? [entry.sets] : [];
}
