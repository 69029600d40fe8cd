import which from "which";
import { LanesError } from "../base/errors.ts";
import { versionIn } from "../base/version.ts";
import type { Environment } from "./environment.ts";
import { isSupportedPlatform } from "./processes.ts";
import { runProgram } from "./run-program.ts";

export async function findProgram(name: string, env: Environment): Promise<string | undefined> {
  // With an empty path, `which` would search the PATH of this process.
  return (await which(name, { path: env.PATH || "/usr/bin:/bin", nothrow: true })) ?? undefined;
}

/** Runs a program and returns the first version number that it prints, or `undefined` if it fails. */
export async function queryVersion(
  file: string,
  flag: string,
  env: Environment,
): Promise<string | undefined> {
  const { stdout, failure } = await runProgram(file, [flag], { env, timeout: 20_000 });
  return failure ? undefined : versionIn(stdout);
}

export function checkPlatform(): void {
  if (isSupportedPlatform) return;
  throw new LanesError(
    "unsupported_platform",
    "Pi Lanes runs on Linux and macOS. On Windows, open the project in WSL.",
  );
}
