import type { ProcessSpec, Ticket } from "../../api/bridge.ts";
import type { ClientApi, HostApi } from "../../api/methods.ts";
import type { BackendName } from "../../api/params.ts";
import type { Claim } from "../../platform/end-processes.ts";
import type { Environment } from "../../platform/environment.ts";
import type { Peer } from "../../platform/peer.ts";
import type { Liveness, ProcessIdentity } from "../../platform/processes.ts";
import type { Attempt, Child } from "../domain/state.ts";
import type { TerminalOpening } from "./terminal.ts";

/** A shell command that may run long, such as a set-up or a check. */
export interface Command {
  text: string;
  cwd: string;
  env: Environment;
  /** The value of `PI_LANES_OWNER` in the command's environment. Any host finds the command's processes by it. */
  owner: string;
  /** The command's files are this path plus `.log`, `.exit` and `.start`. While they exist, it does not run again. */
  stem: string;
  timeoutMs?: number;
  /** Standard output goes to a separate file, and only standard error goes to the log. */
  isSplit?: boolean;
}

export type CommandEnd =
  | { type: "succeeded" }
  /** The cause completes a sentence that starts with the command, for example "exited with status 1". */
  | { type: "failed"; cause: string; wasKilled?: boolean }
  /** An earlier host started the command, and the command died without leaving its exit status. */
  | { type: "lost" };

/** Attempts can share one process only if they agree in these values. */
export interface PoolKey {
  /** The path of the pi program. */
  pi: string;
  env: Environment;
}

export interface AttemptStart extends TerminalOpening {
  ticket: Ticket;
  /** After a change of host, this waits until a client has supplied the environment again. */
  poolKey: () => Promise<PoolKey>;
}

/** What the executor needs to find everything that a child's attempts have left running. */
export interface AttemptCleanup {
  /** Returns the file that lists the shells which an attempt has started. */
  shellsFile: (attempt: Attempt) => string;
  /** While this returns true, the agent's own process is not killed yet, for example while it saves a login. */
  needsTimeToExit: () => boolean;
}

/** Why the process of an attempt may have exited. */
export interface ExitCircumstances {
  /** A sentence for the user, which is set if the terminal or the pool has gone too. */
  backendLoss?: string;
  hasMachineRestarted: boolean;
}

/**
 * Starts, checks and ends the processes of a run. The local executor uses this machine, and the simulator supplies a
 * fake one. The bridge, not the executor, sends a child its task. The supervisor decides what happens to a child.
 */
export interface Executor {
  /** Returns what prevents a start on this backend, or `undefined` if nothing does. */
  obstacle(backend: BackendName): string | undefined;

  /** Starts a process that redeems the ticket. It may reject, and it may resolve before the ticket is redeemed. */
  start(child: Child, attempt: Attempt, start: AttemptStart): Promise<void>;

  /** Starts agents ahead of time, because more attempts are likely. It never fails: `start` reports any problem. */
  warmUp(backend: BackendName, poolKey: PoolKey, spares: number): void;

  /** Returns whether the attempt's launcher still exists, and so can still redeem the ticket. */
  isStarting(child: Child, attempt: Attempt): Promise<boolean>;

  /** Returns true only if there is proof that the attempt's agent has gone. */
  hasExited(child: Child, attempt: Attempt): Promise<boolean>;

  circumstancesOfExit(child: Child, attempt: Attempt): Promise<ExitCircumstances>;

  /** Ends these attempts and everything that they have left running. */
  endAttempts(child: Child, attempts: Attempt[], cleanup: AttemptCleanup): Promise<void>;

  liveness(process: ProcessIdentity): Promise<Liveness>;

  hasProcesses(claim: Claim): Promise<boolean>;

  /** Resolves once no process that the claim covers is alive. */
  endProcesses(claim: Claim, signal: AbortSignal): Promise<void>;

  /**
   * Runs a command, or waits for it if an earlier host has started it. Aborting only stops the wait, because a host
   * that closes must leave the command running. The caller must end whatever the command leaves running.
   */
  runCommand(command: Command, signal: AbortSignal): Promise<CommandEnd>;

  /** Ends what is left of a command and removes its files, so that it can run again. */
  forgetCommand(command: Pick<Command, "stem" | "owner">, signal: AbortSignal): Promise<void>;

  /** Releases the processes that are kept ready for the next attempt. The host calls this when no run is active. */
  release(): Promise<void>;
}

/** The pools and spares of the local executor, as the API sees them. They connect to the host like any client. */
export interface WarmProcessRegistry {
  /** Returns how to start the process with this id. It does so only once. */
  takeProcessSpec(id: string): ProcessSpec | null;
  /** Returns whether the process is still wanted. */
  join(peer: Peer<ClientApi>, params: HostApi["warm.join"]["params"]): boolean;
  /** Records that an attempt no longer runs in a process. `attemptName` is the `name` of its `AttemptHandle`. */
  noteAttemptLeft(processId: string, attemptName: string): void;
}
