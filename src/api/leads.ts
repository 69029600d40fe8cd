import { LanesError } from "../base/errors.ts";
import { oneLine } from "../base/text.ts";
import type { BackendName, Lead } from "./params.ts";

// Leads that have a role, and can therefore contact each other. `pi-lanes --json` prints these.

export const roles = ["main", "member"] as const;
export const duties = ["coordinator", "integrator", "standing"] as const;
export type Duty = (typeof duties)[number];

/** Holds the role with which pi starts a session that has never had a role. */
export const roleVariable = "PI_LANES_ROLE";

export interface RoleAndDuty {
  role: (typeof roles)[number];
  /** Only a main can have a duty. */
  duty?: Duty;
}

export interface LeadView extends Lead, RoleAndDuty {
  /** A short form of the lead's id. */
  handle: string;
  /** A lead is `live` only while its session is connected. */
  state: "opening" | "live" | "away";
  since: number;
  pid?: number;
  unread: number;
  /** The handle of the main that opened this lead, and the backend that it used. */
  openedBy?: string;
  backend?: BackendName;
}

/** Parses words such as `member`, `main coordinator` or just `integrator`. */
export function parseRole(text: string): RoleAndDuty {
  const words = text.toLowerCase().match(/[^\s:,]+/g) ?? [];
  const [word, ...others] = words[0] === "main" && words.length > 1 ? words.slice(1) : words;
  const duty = duties.find((each) => each === word);

  if (duty && others.length === 0) return { role: "main", duty };
  if ((word === "main" || word === "member") && words.length === 1) return { role: word };
  throw new LanesError(
    "usage",
    `"${oneLine(text, 60)}" is not a role. Use member, main, or main with one duty: ${duties.join(", ")}.`,
  );
}

export function roleText({ role, duty }: RoleAndDuty): string {
  return duty ? `${role} ${duty}` : role;
}
