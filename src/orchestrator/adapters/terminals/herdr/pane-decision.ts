import { basename } from "node:path";
import type { Sighting } from "./terminal.ts";

// After its own restart, Herdr starts a plain pi on the session of each pane that had one. This is the proof that a
// pane holds such a pi, which would idle for ever, and beside which the child must not be resumed.

export interface PaneObservation {
  sighting: Sighting;
  sessionFile: string;
  /** The pane's terminal when our child was last seen in it. */
  terminal?: string;
  /** That child's pi, unless it is proved dead. */
  ownPid?: number;
  /** The pi that the look before this one found restored. */
  suspect?: number;
  /** We have recorded that we close it, and whether the pi that we found there is dead. */
  closing?: { hasExited: boolean };
}

export type PaneState =
  /** Nothing there can hold the session: the pane is `gone`, or is put to some `other` use. */
  | { is: "gone" | "other" }
  /** A server that is gone may be back in a moment. */
  | { is: "serverless" }
  /** A live handoff gives it a new terminal. */
  | { is: "ours"; terminal: string }
  /** It is `restored` when two looks in a row have found it so. */
  | { is: "suspect" | "restored"; pid: number }
  /** Our close never took effect, and all must be proved again. */
  | { is: "unclosed" }
  | { is: "unknown" };

export function decideRestore(observation: PaneObservation): PaneState {
  const { sighting, sessionFile, terminal, ownPid, suspect, closing } = observation;
  if (sighting.type !== "open") return { is: closing && !closing.hasExited ? "unknown" : sighting.type };
  if (closing) return { is: "unclosed" };

  const { pane, foreground } = sighting;
  if (foreground.some(({ pid }) => pid === ownPid)) return { is: "ours", terminal: pane.terminal_id };

  const pis = foreground.filter(
    ({ name, argv0, argv }) => [name, basename(argv0 ?? "")].includes("pi") || argv?.includes(sessionFile),
  );
  const session = pane.agent_session?.value;
  const isSameTerminal = pane.terminal_id === terminal;
  const isToBeRestored = session === sessionFile && !isSameTerminal;
  if (pis.length === 0 && !isToBeRestored) return { is: ownPid === undefined ? "other" : "unknown" };
  if (session?.startsWith("/") && session !== sessionFile) return { is: "other" };

  const [pi] = pis;
  const wasRestarted = terminal !== undefined && !isSameTerminal;
  const isIdleOnSession =
    pane.agent === "pi" && ["idle", "done"].includes(pane.agent_status) && session === sessionFile;
  const isAlone = foreground.length === 1 && ownPid === undefined;

  if (!pi || !wasRestarted || !isIdleOnSession || !isAlone) return { is: "unknown" };
  return { is: pi.pid === suspect ? "restored" : "suspect", pid: pi.pid };
}
