import type { AttemptAddress } from "../../api/bridge.ts";
import type { HostApi } from "../../api/methods.ts";
import { LanesError } from "../../base/errors.ts";
import { saveTrust } from "../../config/trust.ts";
import { agentDirectory } from "../../platform/environment.ts";
import type { Handlers } from "../../platform/peer.ts";
import { interrupt, pause, stop } from "../children/intervention.ts";
import { openTerminal } from "../children/open-terminal.ts";
import { answer, listQuestions } from "../children/questions.ts";
import { steer } from "../children/steering.ts";
import type { Supervisor } from "../children/supervisor.ts";
import { listLibrary } from "../planning/library.ts";
import { resume } from "../runs/resume.ts";
import { findMission, listMissions } from "../state/missions.ts";
import type { Run } from "../state/run.ts";
import { childDetail, childView, runDetail, runView } from "../state/views.ts";
import type { LeadRecord } from "../storage/schemas/records.ts";
import { connectionHandlers } from "./connection-handlers.ts";
import { Feed } from "./feed.ts";
import { handoffHandlers } from "./handoff-handlers.ts";
import type { HostParts } from "./host-parts.ts";
import type { Session } from "./session.ts";

/** Returns the API's handlers for one client. Each handler only finds the module that does the work. */
export function handlersFor(host: HostParts, session: Session): Handlers<HostApi> {
  const { services, runs, controllers, runFactory, schedules, leads, mains, warmProcesses } = host;
  const { peer } = session;
  const feed = new Feed(peer, host);
  const notices = (): string[] => [...runs.journal.notices(), ...host.applies.notices()];
  let joined: Supervisor | undefined;

  const supervisorAt = ({ run: id, key }: AttemptAddress): Supervisor | undefined => {
    const run = runs.has(id) ? runs.get(id) : undefined;
    const child = run?.state.children.get(key);
    return run && child && controllers.of(run)?.supervisorOf(child);
  };

  /** Returns the named run. For a child that this run reused, returns the run that did the child's work. */
  const runAt = (id: string, key: string | undefined): Run =>
    key === undefined ? runs.find(id) : runs.find(id).origin(key).run;

  /** Returns the calling lead, or `undefined` for the user. A lead that lost its role must not count as the user. */
  const caller = (): LeadRecord | undefined => {
    const lead = leads.at(peer);
    if (lead || session.role !== "lead") return lead;
    throw new LanesError(
      "not_allowed",
      "This session has no role in this project, or another pi has opened the same session. Enter /role again.",
    );
  };

  return {
    ...connectionHandlers(host, session),

    status: ({ limit }) => ({
      host: host.describeSelf(),
      runs: runs.list(limit).runs.map(runView),
      notices: notices(),
    }),

    async watch({ run, limit = 1 }) {
      const listed =
        run === undefined ? runs.list(limit) : { runs: runs.find(run).family(), hasOlder: false };
      if (run === undefined) feed.watchApplies(host.applies.recent());
      await feed.watch(listed.runs, { andLater: run === undefined });
      return { runs: listed.runs.map(({ id }) => id), notices: notices(), hasOlder: listed.hasOlder };
    },

    "library.list": (params) => listLibrary(services, params),
    "trust.save": ({ env, trusted }) => saveTrust(agentDirectory(env), services.project.root, trusted),

    "run.start": async (request) => runDetail(await runFactory.start(request)),
    "run.retry": async (request) => runDetail(await runFactory.retry(request)),
    "run.get": ({ run }) => runDetail(runs.find(run)),
    "run.stop"({ run: id, key }) {
      stop(runAt(id, key), key);
      // A reused child that has been resumed is shown as running in the retry too.
      const reused =
        key === undefined ? [...runs.find(id).state.children.values()].filter(({ plan }) => plan.reused) : [];
      for (const { plan } of reused) stop(runAt(id, plan.key), plan.key);
    },
    "run.pause": ({ run, key }) => pause(runAt(run, key), key),
    "run.interrupt": ({ run, key }) => interrupt(runs.find(run), key),
    "run.rejoin": ({ run, env }) =>
      runs.has(run) && controllers.offerEnvironment(runs.get(run), env, "starter"),

    async "run.resume"({ run: id, env, ...request }) {
      const run = runAt(id, request.key);
      await controllers.recovered();
      await resume(services, run, request);
      controllers.offerEnvironment(run, env, "resume");
      // A child that waits for its provider checks again whether it can continue.
      controllers.wakeAll();
    },

    "missions.list": ({ id, limit }) => (id ? [findMission(runs, id)] : listMissions(runs, limit)),

    "schedule.add": (request) => schedules.add(request),
    "schedule.list": () => schedules.list(),
    "schedule.get": ({ schedule }) => schedules.get(schedule),
    "schedule.pause": ({ schedule }) => schedules.pause(schedule),
    "schedule.resume": ({ schedule, env }) => schedules.resume(schedule, env),
    "schedule.remove": ({ schedule }) => schedules.remove(schedule),
    "schedule.run": async ({ schedule, id, env }) => runDetail(await schedules.runNow(schedule, id, env)),

    "lead.join": (params) => leads.join(peer, params),
    "lead.resign": () => leads.resign(peer),
    "lead.read": ({ ids }) => leads.markRead(peer, ids),
    "leads.list": () => leads.list(),
    "leads.send": (params) => leads.send(caller(), params),
    "leads.open": (params) => mains.open(caller(), params),
    "leads.close": ({ lead }) => mains.close(caller(), lead),
    "leads.terminal": ({ lead }) => mains.openTerminal(lead),

    "questions.list": () => listQuestions(runs),
    async "question.answer"({ id, text, by, env }) {
      await controllers.recovered();
      const question = answer(runs, id, { text, by });
      controllers.offerEnvironment(runs.get(question.run), env, "user");
      return question;
    },

    "child.steer"({ run: id, key, ...message }) {
      const run = runAt(id, key);
      return steer(services.clock, { run, child: run.child(key) }, message, services.closing);
    },
    "child.get": ({ run, key }) => childDetail(runs.find(run), runs.find(run).child(key)),
    "child.transcript"({ run: id, key, ...range }) {
      const run = runs.find(id);
      return services.agent.readTranscript(childView(run, run.child(key)).sessionFile, range);
    },
    "child.terminal": ({ run, key }) => openTerminal(services, runs.find(run).origin(key)),
    "tree.terminal": async () => (await services.terminals.tmux.showTree()) ?? null,
    ...handoffHandlers(host, feed),

    "window.terminalClosed": ({ pid }) => services.terminals.terminal.noteClosed(peer, pid),

    "launcher.redeem": (params) => supervisorAt(params)?.connection.redeem(params) ?? null,
    "launcher.collect": ({ ticket, process }) =>
      warmProcesses.takeProcessSpec(ticket) ?? mains.takeProcessSpec(ticket, process),
    "warm.join": (params) => warmProcesses.join(peer, params),
    "warm.vacated": ({ id, handle }) => warmProcesses.noteAttemptLeft(id, handle),
    "bridge.notify": (params) => joined?.connection.notify(peer, params),
    "bridge.proceed"(request) {
      // If the bridge has not joined, its attempt is over and its pi is about to exit.
      const closed = peer.closed.then(() => ({ isProbe: false, allowance: {} }));
      return joined ? Promise.race([joined.connection.askToProceed(peer, request), closed]) : closed;
    },
    "bridge.responded": ({ refusal }) => joined?.connection.noteResponse(peer, refusal),
    "bridge.leaving": () => joined?.connection.noteLeaving(peer),

    "bridge.join"(params) {
      joined = supervisorAt(params);
      if (!joined?.connection.join(peer, params)) return false;

      const source = params.isEnvironmentBorrowed ? "child" : "starter";
      controllers.offerEnvironment(runs.get(params.run), params.env, source);
      return true;
    },
  };
}
