import type { HostInfo } from "../../protocol/runs.ts";
import type { Applies } from "../applies/applies.ts";
import type { Standbys } from "../backends/standbys.ts";
import type { TerminalBackend } from "../backends/terminal.ts";
import type { Leads } from "../leads/leads.ts";
import type { Mains } from "../leads/mains.ts";
import type { Schedules } from "../schedules/schedules.ts";
import type { Services } from "../services.ts";
import type { Runs } from "../store/runs.ts";
import type { Drivers } from "../workflows/drivers.ts";
import type { Starter } from "../workflows/starter.ts";

/** The parts of a host that the API's handlers use. */
export interface HostParts {
  kind: HostInfo["kind"];
  services: Services;
  runs: Runs;
  drivers: Drivers;
  starter: Starter;
  applies: Applies;
  schedules: Schedules;
  leads: Leads;
  mains: Mains;
  terminals: TerminalBackend;
  standbys: Standbys;
  /** `null` for a host that was started only to answer a question. */
  describeSelf: () => HostInfo | null;
  makeWay: () => void;
  /** Closes this host, so that a client can start a newer one. */
  stepDown: () => void;
}
