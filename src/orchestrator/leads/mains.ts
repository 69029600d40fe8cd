import { EventEmitter } from "node:events";
import PQueue from "p-queue";
import type { ProcessSpec } from "../../api/bridge.ts";
import { type LeadView, roleText, roleVariable } from "../../api/leads.ts";
import type { HostApi, TerminalAccess } from "../../api/methods.ts";
import { LanesError, messageOf } from "../../base/errors.ts";
import { newToken } from "../../base/ids.ts";
import { limits } from "../../base/limits.ts";
import { oneLine } from "../../base/text.ts";
import { trustWithin } from "../../config/trust.ts";
import { portableEnvironment } from "../../platform/environment.ts";
import type { ProcessIdentity } from "../../platform/processes.ts";
import { chooseTerminal } from "../children/choose-backend.ts";
import { decideScope } from "../planning/scope.ts";
import { sleep } from "../ports/clock.ts";
import { launcherRequest } from "../state/launcher.ts";
import type { Runs } from "../state/runs.ts";
import type { Services } from "../state/services.ts";
import { mainLogFile } from "../storage/layout.ts";
import type { LeadRecord } from "../storage/schemas/records.ts";
import { handleOf, type Leads, messageFrom } from "./leads.ts";

type OpenRequest = HostApi["leads.open"]["params"];

const startsWithinMs = 60_000;
const exitsWithinMs = 3000;

/** Opens a new main in its own terminal when another main asks for one, and closes it again. */
export class Mains extends EventEmitter<{ idle: [] }> {
  private readonly services: Services;
  private readonly runs: Runs;
  private readonly leads: Leads;
  /** How to start each main, by ticket. Each ticket can be redeemed once. */
  private readonly processSpecs = new Map<string, { lead: string; spec: ProcessSpec }>();
  /** Opens one main at a time, so that two requests cannot both pass the limits. */
  private readonly turns = new PQueue({ concurrency: 1 });

  constructor(services: Services, runs: Runs, leads: Leads) {
    super();
    this.services = services;
    this.runs = runs;
    this.leads = leads;

    const onLeft = (lead: LeadRecord): void =>
      void this.notifyOpenerIfDead(lead).catch(
        (error: unknown) => services.closing.aborted || services.log(messageOf(error)),
      );
    leads.on("left", onLeft);
    for (const lead of leads.records.all) onLeft(lead);
  }

  open(opener: LeadRecord | undefined, request: OpenRequest): Promise<LeadView> {
    const { records, opening } = this.leads;
    if (opener?.role !== "main")
      throw new LanesError("not_allowed", "Only a main can open another main. Ask a main or the user.");

    return this.turns.add(async () => {
      const { session } = request;
      opening.add(session);
      try {
        // An earlier host may already have started this main.
        if (!(await this.isAlive(records.get(session)))) await this.launch(opener, request);
        return this.leads.viewOf(await this.waitUntilJoined(session));
      } finally {
        opening.delete(session);
        for (const [ticket, { lead }] of this.processSpecs)
          if (lead === session) this.processSpecs.delete(ticket);
        this.emit("idle");
      }
    });
  }

  takeProcessSpec(ticket: string, process: ProcessIdentity): ProcessSpec | null {
    const { lead, spec = null } = this.processSpecs.get(ticket) ?? {};
    if (lead) this.leads.records.update(lead, { process });
    this.processSpecs.delete(ticket);
    return spec;
  }

  /** Closes a main. A main may close only the main that it opened. The session stays, and its runs continue. */
  async close(closer: LeadRecord | undefined, word: string): Promise<LeadView> {
    const lead = this.leads.find(word);
    const isAway = !(await this.isAlive(lead));
    if (closer ? lead.opened?.by !== closer.id : !lead.opened && !isAway) {
      const cause = closer ? "You did not open" : "No main opened";
      throw new LanesError("not_allowed", `${cause} lead ${handleOf(lead.id)}. The user can quit its pi.`);
    }

    await this.discard(lead);
    return { ...this.leads.viewOf(lead), state: "away", pid: undefined };
  }

  async openTerminal(word: string): Promise<TerminalAccess> {
    const lead = this.leads.find(word);
    const handle = this.leads.terminalHandle(lead);
    const backend = handle.pane ? this.services.callerTerminal.backend : lead.opened?.backend;
    const canShow = backend && backend !== "headless" && (await this.isAlive(lead));
    const access = canShow && (await this.services.terminals[backend].show(handle));
    if (access) return access;

    const again = `${roleVariable}="${roleText(lead)}" pi --session-id ${lead.id}`;
    throw new LanesError(
      "no_terminal",
      `Lead ${handleOf(lead.id)} has no terminal that Pi Lanes can show. If no pi has its session open, run this in its folder: ${again}`,
    );
  }

  /** Tells the lead that opened this main that the main has died. Otherwise that lead would wait forever. */
  private async notifyOpenerIfDead({ id, opened, process }: LeadRecord): Promise<void> {
    if (!opened || !process) return;
    await sleep(this.services.clock, exitsWithinMs, this.services.closing);
    const isDead = (await this.services.executor.liveness(process)) === "dead";
    if (!isDead || this.leads.stateOf(id) !== "away" || !this.leads.records.get(id)) return;

    const text = `Main ${handleOf(id)}, which you opened, has ended without being closed. If you still need its work, open another main or tell the user.`;
    this.leads.deliver(opened.by, { id: `${id}.${process.pid}.ended`, text, isFromUser: false });
    this.leads.records.update(id, { process: undefined });
  }

  /** Checks the process too, because after a change of host a lead may be alive but not connected yet. */
  private async isAlive(lead: LeadRecord | undefined): Promise<boolean> {
    if (lead && this.leads.stateOf(lead.id) === "live") return true;
    return lead?.process !== undefined && (await this.services.executor.liveness(lead.process)) !== "dead";
  }

  private async checkLimits(opener: LeadRecord): Promise<void> {
    const opened = this.leads.records.all.filter((lead) => lead.opened);
    const states = await Promise.all(opened.map((lead) => this.isAlive(lead)));
    const live = opened.filter((_, index) => states[index]);

    const own = live.find((lead) => lead.opened?.by === opener.id);
    if (own)
      throw new LanesError(
        "limit",
        `You have opened main ${handleOf(own.id)}, and you may open only one. Send it the request, or close it first.`,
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
    await this.checkLimits(opener);

    const hasRoom = await services.callerTerminal.hasRoom(request.callerPane);
    const callerPane = hasRoom ? request.callerPane : undefined;
    const backend = await chooseTerminal(services, "auto", callerPane);
    const { scope, cwd } = await decideScope(services.project, this.runs, request);
    const model = request.delegator?.parentContext.model;
    const [program, isTrusted] = [await services.agent.findProgram(env), await trustWithin(scope, cwd)];
    const command = services.agent.leadCommand({ program, session: id, isTrusted, model });
    const role = roleText({ role: "main", duty });
    const mainEnv = { ...portableEnvironment(env), ...command.env, [roleVariable]: role };
    const spec = { ...command, cwd, env: mainEnv, stderrFile: mainLogFile(services.project.store) };

    const title = oneLine(request.request, 60);
    const lead = leads.records.save({
      id,
      title,
      role: "main",
      duty,
      since: this.services.clock.now(),
      seenAt: this.services.clock.now(),
      opened: { by: opener.id, backend },
      inbox: [messageFrom(opener, id, request.request, "request")],
    });

    const { token } = newToken();
    this.processSpecs.set(token, { lead: id, spec });
    const launcher = launcherRequest(services, oneLine(title, 40), [token]);
    await services.terminals[backend]
      .open(leads.terminalHandle(lead), { launcher, callerPane })
      .catch((error: unknown) => {
        leads.records.forget(id);
        throw error;
      });
  }

  /** Polls, because no event reports a pi that exits while it starts. */
  private async waitUntilJoined(id: string): Promise<LeadRecord> {
    const { clock, closing, project } = this.services;
    const deadline = clock.elapsed() + startsWithinMs;

    for (let lead = this.leads.records.get(id); lead; lead = this.leads.records.get(id)) {
      if (this.leads.stateOf(id) === "live") return lead;
      if (clock.elapsed() > deadline || (lead.process && !(await this.isAlive(lead))))
        await this.discard(lead);
      await sleep(clock, 100, closing);
    }
    throw new LanesError(
      "no_backend",
      `The new main did not start. ${mainLogFile(project.store)} may say why.`,
    );
  }

  private async discard({ id, process }: LeadRecord): Promise<void> {
    if (process)
      await this.services.executor.endProcesses({ owners: [], processes: [process] }, this.services.closing);
    this.leads.records.forget(id);
  }
}
