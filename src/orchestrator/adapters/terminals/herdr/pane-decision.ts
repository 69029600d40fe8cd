import { basename } from "node:path";
import type { Sighting } from "./terminal.ts";

// After Herdr restarts, it starts a plain pi on the session of each pane that had a pi. That pi would idle forever, and
// the child must not be resumed beside it. This file decides whether a pane holds such a pi.

interface PaneObservation {
  sighting: Sighting;
  sessionFile: string;
  /** The pane's terminal when our child was last seen in it. */
  terminal?: string;
  /** The pid of that child's pi, unless it is known to be dead. */
  ownPid?: number;
  /** The pid of the pi that looked restored at the previous check. */
  suspect?: number;
  /** Set if we have recorded that we are closing the pane. It says whether the pi that we found there is dead. */
  closing?: { hasExited: boolean };
}

export type PaneState =
  /** No process there can hold the session: the pane is `gone`, or has some `other` use. */
  | { is: "gone" | "other" }
  /** No server is running, but one may be back in a moment. */
  | { is: "serverless" }
  /** The pane runs our child. A live handoff between Herdr servers gives the pane a new terminal. */
  | { is: "ours"; terminal: string }
  /** The pane seems to hold a restored pi. It counts as `restored` after two such checks in a row. */
  | { is: "suspect" | "restored"; pid: number }
  /** Closing the pane had no effect, so everything must be checked again. */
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
