export interface ProgramResult {
  stdout: string;
  stderr: string;
  exitCode?: number;
  /** Set if the program could not start, timed out, or did not exit with status 0. */
  failure?: string;
}

/** Runs a program without input, and returns its output without the last newline. `env` replaces our environment. */
export async function runProgram(
  file: string,
  args: string[],
  options: { cwd?: string; env?: NodeJS.ProcessEnv; timeout?: number } = {},
): Promise<ProgramResult> {
  // execa is loaded on first use, because loading it takes a tenth of a host's start-up time.
  const { execa } = await import("execa");
  const { stdout, stderr, exitCode, failed, shortMessage } = await execa(file, args, {
    ...options,
    extendEnv: !options.env,
    stdin: "ignore",
    reject: false,
    // On macOS, `ps` prints the environment of every process.
    maxBuffer: 256 * 1024 * 1024,
  });
  return { stdout, stderr, exitCode, failure: failed ? shortMessage : undefined };
}
