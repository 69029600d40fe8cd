import type { Spell } from "../../api/runs.ts";
import type { Child } from "./state.ts";

const mostSpells = 50;

function kindOf({ phase, brief }: Child): Spell["kind"] | undefined {
  const kinds = {
    pending: "queued",
    paused: "waiting",
    running: brief.gated ? "gate" : "working",
    settled: undefined,
  } as const;
  return kinds[phase.state];
}

/** To be called after each entry that changes a child. */
export function noteSpell(child: Child, at: number): void {
  const kind = kindOf(child);
  const current = child.spells.find(({ to }) => to === undefined);
  if (current?.kind === kind) return;

  const past = child.spells.map((spell) => (spell === current ? { ...spell, to: at } : spell));
  child.spells = [...past, ...(kind ? [{ kind, from: at }] : [])].slice(-mostSpells);
}
