import { realpath } from "node:fs/promises";
import type { StartRequest } from "../../api/methods.ts";
import { LanesError } from "../../base/errors.ts";
import type { Scope } from "../../config/settings.ts";
import { needsTrust, nestedProject, savedTrust, untrustedNotice } from "../../config/trust.ts";
import { agentDirectory as agentDirectoryOf } from "../../platform/environment.ts";
import type { Project } from "../../platform/project.ts";
import type { Runs } from "../state/runs.ts";
import { parentOf } from "./authority.ts";

type Starting = Pick<StartRequest, "env" | "trust" | "delegator"> & Partial<Pick<StartRequest, "options">>;

/** Decides whose settings and agents a new run uses. Throws `trust_needed` if the user should be asked first. */
export async function decideScope(
  { root }: Project,
  runs: Runs,
  request: Starting & { cwd: string },
): Promise<{ scope: Scope; cwd: string; notices: string[] }> {
  const cwd = await realpath(request.cwd);
  const agentDirectory = agentDirectoryOf(request.env);

  const decided = (await chosenTrust(root, runs, request)) ?? (await savedTrust(agentDirectory, root));
  const isMissed = !decided && needsTrust(root, cwd);
  if (isMissed && request.options?.unattended && request.trust !== "deny")
    throw new LanesError(
      "needs_user",
      `The run is unattended, and ${root} is not trusted, so its pi settings, extensions and agents would be left out. Run it with --approve to use them, or with --no-approve to run without them.`,
    );
  if (isMissed && decided === undefined && request.trust === "ask")
    throw new LanesError(
      "trust_needed",
      `Trust ${root}? Its pi settings, extensions and agents can run code.`,
    );

  return {
    scope: {
      agentDirectory,
      root,
      nested: await nestedProject(agentDirectory, root, cwd),
      trusted: decided ?? false,
    },
    cwd,
    notices: isMissed ? [untrustedNotice] : [],
  };
}

/** Returns the trust that the starter of the run has chosen, if any. */
async function chosenTrust(
  root: string,
  runs: Runs,
  { trust, delegator }: Starting,
): Promise<boolean | undefined> {
  const parent = parentOf(runs, delegator);
  if (parent) return parent.child.plan.trusted && parent.run.state.spec.trusted;
  if (trust === "approve" || trust === "deny") return trust === "approve";

  // The user may have trusted the project for the lead's session only.
  return (delegator?.vouchedFor && (await realpath(delegator.vouchedFor)) === root) || undefined;
}
