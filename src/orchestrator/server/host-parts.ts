import type { HostInfo } from "../../api/runs.ts";
import { readInstallationState } from "../../platform/runtime.ts";
import { Applies } from "../applies/applies.ts";
import { Leads } from "../leads/leads.ts";
import { Mains } from "../leads/mains.ts";
import type { WarmProcessRegistry } from "../ports/executor.ts";
import { RunControllers } from "../runs/run-controllers.ts";
import { RunFactory } from "../runs/run-factory.ts";
import { scheduledRuns } from "../schedules/scheduled-runs.ts";
import { Schedules } from "../schedules/schedules.ts";
import { Runs } from "../state/runs.ts";
import type { Services } from "../state/services.ts";
import type { Journal } from "../storage/journal.ts";

/** The logic of a host. It reaches the outside world only through its `services`, so the simulator runs it unchanged. */
export interface Engine {
  services: Services;
  runs: Runs;
  controllers: RunControllers;
  runFactory: RunFactory;
  applies: Applies;
  schedules: Schedules;
  leads: Leads;
  mains: Mains;
}

/** Starts the logic on an open journal. It continues whatever an earlier host left unfinished. */
export function startEngine(services: Services, journal: Journal): Engine {
  const runs = new Runs(services.project.store, journal, services.clock);
  const controllers = new RunControllers(services, runs);
  const applies = new Applies(services, runs);
  const runFactory = new RunFactory(services, runs, controllers);
  const isUninstalled = (): boolean => readInstallationState(services.runtime.folder) === "removed";
  const schedules = new Schedules(
    { ...services, isUninstalled },
    runs,
    scheduledRuns(runFactory, controllers),
  );
  const leads = new Leads(services, journal);

  services.callerTerminal.on("server", () => controllers.wakeAll());
  const mains = new Mains(services, runs, leads);
  return { services, runs, controllers, runFactory, applies, schedules, leads, mains };
}

/** Everything that the API's handlers use. */
export interface HostParts extends Engine {
  kind: HostInfo["kind"];
  warmProcesses: WarmProcessRegistry;
  /** Returns `null` for a host that was started only to answer a question. */
  describeSelf: () => HostInfo | null;
  /** Closes a host that was started on demand, so that a permanent host can take over. */
  makeWay: () => void;
  /** Closes this host, so that a client can start a newer one. */
  stepDown: () => void;
}
