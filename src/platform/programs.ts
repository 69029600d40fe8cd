import which from "which";
import { LanesError } from "../base/errors.ts";
import { versionIn } from "../base/version.ts";
import type { Environment } from "./environment.ts";
import { isSupportedPlatform } from "./processes.ts";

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

export function checkPlatform(): void {
  if (isSupportedPlatform) return;
  throw new LanesError(
    "unsupported_platform",
    "Pi Lanes runs on Linux and macOS. On Windows, open the project in WSL.",
  );
}
