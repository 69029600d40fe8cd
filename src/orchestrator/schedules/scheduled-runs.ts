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
  "Pi Lanes restarted and lost the environment variables that this run's schedule was added with. The run gets the new host's values for the same names. To give it yours, resume the schedule.";

/** A schedule's runs start as any other does, from what was stored when it was added. */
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
          "A schedule starts from no pane and no conversation, so it cannot use Herdr or fork. Leave that out.",
        );

      // Neither a lead's conversation nor the trust that only its session has outlasts that session.
      const delegator = asker &&
        lead && {
          is: { lead },
          parentContext: { model: asker.parentContext.model },
          mayUseGates: asker.mayUseGates,
        };
      const trust = delegator && request.trust === "approve" ? "unattended" : request.trust;

      const job = await runFactory.jobOf({ ...request, delegator, trust, callerPane: undefined });
      const {
        isPackaged = false,
        cwd,
        pi,
        agentDirectory,
        defaultModel,
      } = (await runFactory.check(job)).spec;
      return {
        source: job.source,
        args: job.args,
        options: job.options,
        delegator,
        isPackaged,
        cwd,
        pi,
        agentDirectory,
        defaultModel,
        environmentNames: Object.keys(request.env),
        trust: trust === "ask" ? "unattended" : trust,
      };
    },

    offerEnvironment: (run, env) => controllers.offerEnvironment(run, env, "resume"),

    startRun: (order, { env, ...ids }) =>
      runFactory.begin({
        ...order,
        ...ids,
        wasPackaged: order.isPackaged,
        ...(env ? { env } : { env: hostEnvironment(order), isBorrowed: true, notices: [borrowedNotice] }),
      }),
  };
}

function hostEnvironment({
  pi,
  agentDirectory,
  environmentNames: names,
  ...order
}: ScheduledRequest): Environment {
  const models = [order.delegator?.parentContext.model, order.options.defaults?.model];
  const own = {
    ...variablesForRun(portableEnvironment(process.env), { names, models, agentDirectory }),
    PI_CODING_AGENT_DIR: agentDirectory,
  };
  return withPiOnPath({ ...own, ...(existsSync(pi) && { PI_LANES_PI: pi }) });
}
