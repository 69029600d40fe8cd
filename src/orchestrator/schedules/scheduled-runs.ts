import { existsSync } from "node:fs";
import { LanesError } from "../../base/errors.ts";
import { variablesForRun } from "../../config/provider-keys.ts";
import type { Environment } from "../../platform/environment.ts";
import { portableEnvironment } from "../../platform/environment.ts";
import { withPiOnPath } from "../../platform/usual-places.ts";
import type { RunControllers } from "../runs/run-controllers.ts";
import type { RunFactory } from "../runs/run-factory.ts";
import type { ScheduledRequest } from "../storage/schemas/records.ts";
import type { ScheduledRuns } from "./schedules.ts";

const borrowedNotice =
  "Pi Lanes restarted and lost the environment variables that this run's schedule was added with. The run gets the new host's values for the same names. To use your own values, resume the schedule.";

/** Starts a schedule's runs like any other run, from the request that was stored when the schedule was added. */
export function scheduledRuns(runFactory: RunFactory, controllers: RunControllers): ScheduledRuns {
  return {
    async prepareRequest({ delegator: asker, ...request }) {
      const lead = asker && "lead" in asker.is ? asker.is.lead : undefined;
      if (asker && !lead)
        throw new LanesError("not_allowed", "A child cannot add a schedule. Ask your supervisor.");

      const { backend, context = request.args.context } = request.options.defaults ?? {};
      if (backend === "herdr" || context === "fork")
        throw new LanesError(
          "invalid_params",
          'A scheduled run is not started from a terminal or a conversation, so it cannot use the backend "herdr" or the context "fork". Remove that option.',
        );

      // The schedule outlives the lead's session, so it keeps neither the conversation nor that session's trust.
      const delegator = asker &&
        lead && {
          is: { lead },
          parentContext: { model: asker.parentContext.model },
          mayUseGates: asker.mayUseGates,
        };
      const trust = delegator && request.trust === "approve" ? "unattended" : request.trust;

      const job = await runFactory.resolveJob({ ...request, delegator, trust, callerPane: undefined });
      const { spec } = await runFactory.check(job);
      return {
        source: job.source,
        args: job.args,
        options: job.options,
        delegator,
        isPackaged: spec.isPackaged ?? false,
        cwd: spec.cwd,
        pi: spec.pi,
        agentDirectory: spec.agentDirectory,
        defaultModel: spec.defaultModel,
        environmentNames: Object.keys(request.env),
        trust: trust === "ask" ? "unattended" : trust,
      };
    },

    offerEnvironment: (run, env) => controllers.offerEnvironment(run, env, "resume"),

    startRun: (request, { env, ...ids }) =>
      runFactory.begin({
        ...request,
        ...ids,
        wasPackaged: request.isPackaged,
        ...(env ? { env } : { env: hostEnvironment(request), isBorrowed: true, notices: [borrowedNotice] }),
      }),
  };
}

function hostEnvironment(request: ScheduledRequest): Environment {
  const { pi, agentDirectory, environmentNames: names, delegator, options } = request;
  const models = [delegator?.parentContext.model, options.defaults?.model];
  const own = {
    ...variablesForRun(portableEnvironment(process.env), { names, models, agentDirectory }),
    PI_CODING_AGENT_DIR: agentDirectory,
  };
  return withPiOnPath({ ...own, ...(existsSync(pi) && { PI_LANES_PI: pi }) });
}
