import { EventEmitter } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import PQueue from "p-queue";
import { trustFlag } from "../../checks/models.ts";
import { findPi } from "../../checks/programs.ts";
import type { HostApi, TerminalAccess } from "../../protocol/api.ts";
import type { LaunchOrder } from "../../protocol/bridge.ts";
import { portableEnvironment } from "../../protocol/environment.ts";
import { LanesError, messageOf } from "../../protocol/errors.ts";
import { type LeadView, officeText, roleVariable } from "../../protocol/leads.ts";
import { limits } from "../../protocol/limits.ts";
import type { ProcessIdentity } from "../../protocol/params.ts";
import { liveness } from "../../protocol/processes.ts";
import { runtimeFile } from "../../protocol/runtime.ts";
import { oneLine } from "../../protocol/wording.ts";
import { trustWithin } from "../agents/trust.ts";
import { chooseTerminal } from "../backends/choose.ts";
import { launcherRequest } from "../backends/launcher.ts";
import { newToken } from "../children/contact.ts";
import { endProcesses } from "../end-processes.ts";
import type { Services } from "../services.ts";
import { mainLogFile } from "../store/layout.ts";
import type { LeadRecord } from "../store/records.ts";
import type { Runs } from "../store/runs.ts";
import { decideScope } from "../workflows/scope.ts";
import { handleOf, type Leads, mailFrom } from "./leads.ts";

type OpenRequest = HostApi["leads.open"]["params"];

const startsWithinMs = 60_000;
const exitsWithinMs = 3000;

/** Opens a main for another, in a terminal of its own, and closes it again. */
export class Mains extends EventEmitter<{ rested: [] }> {
  private readonly services: Services;
  private readonly runs: Runs;
  private readonly leads: Leads;
  /** By ticket. Each is handed out once. */
  private readonly orders = new Map<string, { lead: string; order: LaunchOrder }>();
  /** One at a time, so that the limits hold. */
  private readonly turns = new PQueue({ concurrency: 1 });

  constructor(services: Services, runs: Runs, leads: Leads) {
    super();
    this.services = services;
    this.runs = runs;
    this.leads = leads;

    const onLeft = (lead: LeadRecord): void =>
      void this.tellIfDead(lead).catch(
        (error: unknown) => services.closing.aborted || services.log(messageOf(error)),
      );
    leads.on("left", onLeft);
    for (const lead of leads.shelf.all) onLeft(lead);
  }

  open(opener: LeadRecord | undefined, request: OpenRequest): Promise<LeadView> {
    const { shelf, opening } = this.leads;
    if (opener?.role !== "main")
      throw new LanesError("refused", "Only a main opens another. Ask a main, or the person.");

    return this.turns.add(async () => {
      const { session } = request;
      opening.add(session);
      try {
        // It may have been started by a host that then went.
        if (!(await this.isAlive(shelf.get(session)))) await this.launch(opener, request);
        return this.leads.viewOf(await this.joined(session));
      } finally {
        opening.delete(session);
        for (const [ticket, { lead }] of this.orders) if (lead === session) this.orders.delete(ticket);
        this.emit("rested");
      }
    });
  }

  takeOrder(ticket: string, process: ProcessIdentity): LaunchOrder | null {
    const { lead, order = null } = this.orders.get(ticket) ?? {};
    if (lead) this.leads.shelf.update(lead, { process });
    this.orders.delete(ticket);
    return order;
  }

  /** A main closes only the one that it opened. Its session stays, and its runs go on. */
  async close(closer: LeadRecord | undefined, word: string): Promise<LeadView> {
    const lead = this.leads.find(word);
    const isAway = !(await this.isAlive(lead));
    if (closer ? lead.opened?.by !== closer.id : !lead.opened && !isAway) {
      const cause = closer ? "You did not open" : "No main opened";
      throw new LanesError("refused", `${cause} lead ${handleOf(lead.id)}. The person can quit its pi.`);
    }

    await this.discard(lead);
    return { ...this.leads.viewOf(lead), state: "away", pid: undefined };
  }

  async terminalOf(word: string): Promise<TerminalAccess> {
    const lead = this.leads.find(word);
    const seat = this.leads.seatOf(lead);
    const backend = seat.pane ? "herdr" : lead.opened?.backend;
    const access =
      backend && (await this.isAlive(lead)) && (await this.services.backends[backend].show(seat));
    if (access) return access;

    const again = `${roleVariable}="${officeText(lead)}" pi --session-id ${lead.id}`;
    throw new LanesError(
      "refused",
      `Lead ${handleOf(lead.id)} is in no terminal of ours. If no pi has it open, run in its folder: ${again}`,
    );
  }

  /** Or its opener, which does not poll, would wait for ever. */
  private async tellIfDead({ id, opened, process }: LeadRecord): Promise<void> {
    if (!opened || !process) return;
    await sleep(exitsWithinMs, undefined, { signal: this.services.closing, ref: false });
    if (
      (await liveness(process)) !== "dead" ||
      this.leads.stateOf(id) !== "away" ||
      !this.leads.shelf.get(id)
    )
      return;

    const text = `Main ${handleOf(id)}, which you opened, has ended without being closed. If it owed you something, open another or tell the person.`;
    this.leads.deliver(opened.by, { id: `${id}.${process.pid}.ended`, text, isPersons: false });
    this.leads.shelf.update(id, { process: undefined });
  }

  /** After a change of host, one may be alive and have yet to connect. */
  private async isAlive(lead: LeadRecord | undefined): Promise<boolean> {
    if (lead && this.leads.stateOf(lead.id) === "live") return true;
    return lead?.process !== undefined && (await liveness(lead.process)) !== "dead";
  }

  private async checkRoom(opener: LeadRecord): Promise<void> {
    const opened = this.leads.shelf.all.filter((lead) => lead.opened);
    const states = await Promise.all(opened.map((lead) => this.isAlive(lead)));
    const live = opened.filter((_, index) => states[index]);

    const own = live.find((lead) => lead.opened?.by === opener.id);
    if (own)
      throw new LanesError(
        "limit",
        `You have opened main ${handleOf(own.id)}, and one is the limit. Send it the request, or close it first.`,
      );
    if (live.length >= limits.openedMains)
      throw new LanesError(
        "limit",
        `This project has ${limits.openedMains} opened mains, which is the limit. Send the request to one of them, or delegate it.`,
      );
  }

  private async launch(opener: LeadRecord, request: OpenRequest): Promise<void> {
    const { services, leads } = this;
    const { session: id, duty, env } = request;
    await this.checkRoom(opener);

    const herdr = (await services.backends.herdr.hasRoom(request.herdr)) ? request.herdr : undefined;
    const backend = await chooseTerminal(services, "auto", herdr);
    const { scope, cwd } = await decideScope(services.project, this.runs, request);
    const model = request.delegator?.heritage.model;
    const order = {
      file: await findPi(env),
      extension: runtimeFile(services.runtime, "lead-entry.mjs"),
      args: [
        "--session-id",
        id,
        trustFlag(await trustWithin(scope, cwd)),
        ...(model ? ["--model", model] : []),
      ],
      cwd,
      env: { ...portableEnvironment(env), [roleVariable]: officeText({ role: "main", duty }) },
      stderrFile: mainLogFile(services.project.store),
    };

    const title = oneLine(request.request, 60);
    const lead = leads.shelf.save({
      id,
      title,
      role: "main",
      duty,
      since: Date.now(),
      seenAt: Date.now(),
      opened: { by: opener.id, backend },
      mail: [mailFrom(opener, id, request.request, "request")],
    });

    const { token } = newToken();
    this.orders.set(token, { lead: id, order });
    const launcher = launcherRequest(services, oneLine(title, 40), [token]);
    await services.backends[backend].open(leads.seatOf(lead), { launcher, herdr }).catch((error: unknown) => {
      leads.shelf.forget(id);
      throw error;
    });
  }

  /** No event tells of a pi that exits as it starts. */
  private async joined(id: string): Promise<LeadRecord> {
    const { closing, project } = this.services;
    const deadline = performance.now() + startsWithinMs;

    for (let lead = this.leads.shelf.get(id); lead; lead = this.leads.shelf.get(id)) {
      if (this.leads.stateOf(id) === "live") return lead;
      if (performance.now() > deadline || (lead.process && !(await this.isAlive(lead))))
        await this.discard(lead);
      await sleep(100, undefined, { signal: closing });
    }
    throw new LanesError(
      "no_backend",
      `The new main did not start. ${mainLogFile(project.store)} may say why.`,
    );
  }

  private async discard({ id, process }: LeadRecord): Promise<void> {
    if (process) await endProcesses({ owners: [], processes: [process] }, this.services.closing);
    this.leads.shelf.forget(id);
  }
}
