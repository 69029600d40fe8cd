import { createReadStream } from "node:fs";
import { realpath } from "node:fs/promises";
import { text } from "node:stream/consumers";
import which from "which";
import { resolveUserPath } from "../protocol/environment.ts";
import { LanesError } from "../protocol/errors.ts";
import type { Environment } from "../protocol/params.ts";
import { isSupportedPlatform } from "../protocol/processes.ts";
import { isAtLeast, oldestNode, versionIn } from "../protocol/version.ts";
import { usualPlacesInWords } from "./usual-places.ts";

export const piPackage = "@earendil-works/pi-coding-agent";

export async function findProgram(name: string, env: Environment): Promise<string | undefined> {
  // An empty path would make `which` fall back to our own.
  return (await which(name, { path: env.PATH || "/usr/bin:/bin", nothrow: true })) ?? undefined;
}

/** The first version number that a program prints, or `undefined` if it does not run. */
export async function versionOf(file: string, flag: string, env: Environment): Promise<string | undefined> {
  const { execa } = await import("execa");
  const { stdout, failed } = await execa(file, [flag], {
    env,
    extendEnv: false,
    reject: false,
    timeout: 20_000,
  });
  return failed ? undefined : versionIn(stdout);
}

export async function findPi(env: Environment): Promise<string> {
  checkPlatform();
  const named = env.PI_LANES_PI;
  const found = await findProgram(named?.includes("/") ? resolveUserPath(named, env) : named || "pi", env);
  if (found) return found;

  throw new LanesError(
    "no_pi",
    named
      ? `PI_LANES_PI names "${named}", which is not a program. Correct it, or unset it to use the pi on PATH. In VS Code it is the setting piLanes.piPath.`
      : `Cannot find pi. Install it with "npm install -g ${piPackage}", or name it in PI_LANES_PI. Looked in: ${env.PATH ?? ""}. VS Code also looks in ${usualPlacesInWords}.`,
  );
}

/** Unless it is a standalone build, pi runs on the `node` that is first on PATH, which need not be ours. */
export async function checkNodeUnder(pi: string, env: Environment): Promise<void> {
  if (!/^#!.*\benv node\b/.test(await text(createReadStream(pi, { end: 100 })))) return;

  const node = await findProgram("node", env);
  const isOurs = node && (await realpath(node)) === process.execPath;
  const found = isOurs ? process.versions.node : node && (await versionOf(node, "--version", env));
  if (found && isAtLeast(found, oldestNode)) return;

  const cause = node ? `${node} is version ${found ?? "unknown"}` : "there is no node on PATH";
  throw new LanesError(
    "old_node",
    `pi needs Node ${oldestNode} or later, and ${cause}. Install a newer Node and put it first on PATH.`,
  );
}

export function checkPlatform(): void {
  if (isSupportedPlatform) return;
  throw new LanesError("refused", "Pi Lanes runs on Linux and macOS. On Windows, open the project in WSL.");
}
