import { setTimeout as sleep } from "node:timers/promises";
import type { HostApi } from "../api/methods.ts";
import { frozenHost, type HostProcess, isSuspended } from "../platform/host-process.ts";
import type { Peer } from "../platform/peer.ts";

const beatMs = 1000;
const beatsIfSuspended = 3;
/** A host that is running may be slow for a long time on a loaded machine. */
const beatsIfRunning = 30;

/**
 * Pings the host while the connection lasts, and closes the connection with `host_frozen` when the host stops
 * answering. It counts timer beats and never reads the clock, so a sleep of the machine counts as one beat.
 */
export async function watchHost(
  host: Peer<HostApi>,
  store: string,
  hostProcess: HostProcess | undefined,
  beat = (): Promise<void> => sleep(beatMs, undefined, { ref: false }),
): Promise<void> {
  let silentBeats = 0;
  const onAnswer = (): void => {
    silentBeats = 0;
  };

  for (await beat(); host.isOpen; await beat()) {
    // An error reply also shows that the host is alive.
    if (silentBeats++ === 0) host.call("host.ping", {}).then(onAnswer, onAnswer);

    const isStopped = silentBeats > beatsIfSuspended && hostProcess && (await isSuspended(hostProcess.pid));
    if (isStopped || silentBeats > beatsIfRunning) host.close(await frozenHost(store, hostProcess));
  }
}
