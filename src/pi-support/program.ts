import { createReadStream } from "node:fs";
import { realpath } from "node:fs/promises";
import { text } from "node:stream/consumers";
import { LanesError } from "../base/errors.ts";
import { isAtLeast, oldestNode } from "../base/version.ts";
import { type Environment, resolveUserPath } from "../platform/environment.ts";
import { checkPlatform, findProgram, queryVersion } from "../platform/programs.ts";
import { usualPlacesInWords } from "../platform/usual-places.ts";

export const piPackage = "@earendil-works/pi-coding-agent";

export async function findPi(env: Environment): Promise<string> {
  checkPlatform();
  const named = env.PI_LANES_PI;
  const found = await findProgram(named?.includes("/") ? resolveUserPath(named, env) : named || "pi", env);
  if (found) return found;

  throw new LanesError(
    "no_pi",
    named
      ? `PI_LANES_PI names "${named}", which is not a program. Correct it, or unset it to use the pi on PATH. In VS Code, use the setting piLanes.piPath.`
      : `Cannot find pi. Install it with "npm install -g ${piPackage}", or name it in PI_LANES_PI. Looked in: ${env.PATH ?? ""}. VS Code also looks in ${usualPlacesInWords}.`,
  );
}

/** Throws if pi would run on an old Node. Unless pi is a standalone build, it uses the first `node` on PATH. */
export async function checkNodeUnder(pi: string, env: Environment): Promise<void> {
  if (!/^#!.*\benv node\b/.test(await text(createReadStream(pi, { end: 100 })))) return;

  const node = await findProgram("node", env);
  const isOurs = node && (await realpath(node)) === process.execPath;
  const found = isOurs ? process.versions.node : node && (await queryVersion(node, "--version", env));
  if (found && isAtLeast(found, oldestNode)) return;

  const cause = node ? `${node} is version ${found ?? "unknown"}` : "there is no node on PATH";
  throw new LanesError(
    "old_node",
    `pi needs Node ${oldestNode} or later, and ${cause}. Install a newer Node and put it first on PATH.`,
  );
}
