import { existsSync } from "node:fs";
import { simpleGit } from "simple-git";
import { ownerVariable } from "../../protocol/environment.ts";
import { LanesError, messageOf } from "../../protocol/errors.ts";
import { type Name, namesIn } from "./names.ts";

/** Settings with which a person's configuration could block a command of ours, or hide a change from it. */
const neutralConfig = [
  "core.hooksPath=/dev/null",
  "core.fsmonitor=false",
  "core.untrackedCache=false",
  "core.splitIndex=false",
  "core.ignoreStat=false",
  "core.checkStat=default",
  "core.trustctime=true",
  "core.safecrlf=false",
  "core.quotePath=true",
  "diff.suppressBlankEmpty=false",
  "apply.whitespace=nowarn",
  "apply.ignoreWhitespace=no",
  "merge.directoryRenames=false",
  "submodule.recurse=false",
  "i18n.commitEncoding=UTF-8",
];

const author = { NAME: "Pi Lanes", EMAIL: "pi-lanes@localhost" };

export interface GitOptions {
  cwd: string;
  /** Names the git directory outright, with `cwd` as its work tree, so that nothing there can redirect us. */
  gitDirectory?: string;
  /** An index file to use instead of the repository's own. */
  index?: string;
  config?: string[];
  input?: string | Buffer;
  /** Commits are made in the person's name, and not in ours. */
  isPersonal?: boolean;
  /** Marks the processes, so that a later host can end what this one left running. */
  owner?: string;
  signal?: AbortSignal;
}

/** Runs git. Any exit status but 0 is a `git_failed` error in git's own words. */
export class Git {
  readonly options: GitOptions;

  constructor(options: GitOptions) {
    this.options = options;
  }

  with(options: Partial<GitOptions>): Git {
    return new Git({ ...this.options, ...options });
  }

  async run(...args: string[]): Promise<string> {
    return (await this.call(args, [0])).output.toString();
  }

  async line(...args: string[]): Promise<string> {
    return (await this.run(...args)).trimEnd();
  }

  /** For a command given `-z`. */
  async records(...args: string[]): Promise<string[]> {
    return (await this.run(...args)).split("\0").slice(0, -1);
  }

  /** As `records`, for paths that go back to git or to the file system. */
  async names(...args: string[]): Promise<Name[]> {
    return namesIn(await this.bytes(...args));
  }

  async bytes(...args: string[]): Promise<Buffer> {
    return (await this.call(args, [0])).output;
  }

  /** For a command that answers "no" with exit status 1. */
  async ask(...args: string[]): Promise<{ yes: boolean; output: Buffer }> {
    const { status, output } = await this.call(args, [0, 1]);
    return { yes: status === 0, output };
  }

  /** The commit that a revision names, if it names one. */
  async commitOf(revision: string): Promise<string | undefined> {
    const { yes, output } = await this.ask("rev-parse", "--verify", "--quiet", `${revision}^{commit}`);
    return yes ? output.toString().trim() : undefined;
  }

  commitTree(tree: string, parents: string[], message: string): Promise<string> {
    const parentArgs = [...new Set(parents)].flatMap((parent) => ["-p", parent]);
    return this.with({ input: message }).line("commit-tree", "--no-gpg-sign", ...parentArgs, tree);
  }

  private async call(args: string[], accepted: number[]): Promise<{ status: number; output: Buffer }> {
    const { cwd, input, signal } = this.options;
    const config = [...neutralConfig, ...(this.options.config ?? [])];
    const env = this.environment();
    let result = { status: 0, output: Buffer.alloc(0) };

    try {
      await simpleGit({
        baseDir: cwd,
        config,
        allowConfig: config.map((setting) => setting.replace(/=.*/, "")),
        allowEnvironment: Object.keys(env),
        unsafe: { allowUnsafeOutputPath: true },
        completion: { onClose: true, onExit: false },
        abort: signal,
        input: () => input,
        // Left to itself, simple-git takes a failure that printed nothing for a success.
        errors: (error, { exitCode, stdOut, stdErr }) => {
          result = { status: exitCode, output: Buffer.concat(stdOut) };
          if (accepted.includes(exitCode)) return undefined;
          return new Error(
            Buffer.concat(stdErr).toString() || (error ? messageOf(error) : `exit status ${exitCode}`),
          );
        },
      })
        // It also waits 50 ms after a command that printed nothing, though the pipes have closed by then.
        .outputHandler((_command, stdout) => stdout.once("end", () => stdout.emit("data", Buffer.alloc(0))))
        .env(env)
        .raw(args);
      return result;
    } catch (error) {
      signal?.throwIfAborted();
      if (messageOf(error).includes("spawn git ENOENT") && existsSync(cwd))
        throw new LanesError("git_failed", "git is not on PATH. Install it, or run without worktrees");
      throw gitFailure(`git ${args[0]} failed in ${cwd}: ${messageOf(error).trim()}`);
    }
  }

  private environment(): NodeJS.ProcessEnv {
    const { cwd, gitDirectory, index, owner, isPersonal } = this.options;
    const inherited = Object.entries(process.env).filter(
      ([name]) => !/^GIT_(?!CONFIG_(GLOBAL|SYSTEM|NOSYSTEM)$)/.test(name),
    );
    const identity = Object.entries(author).flatMap(([field, value]) => [
      [`GIT_AUTHOR_${field}`, value],
      [`GIT_COMMITTER_${field}`, value],
    ]);

    return {
      ...Object.fromEntries([...inherited, ...(isPersonal ? [] : identity)]),
      ...(gitDirectory && { GIT_DIR: gitDirectory, GIT_WORK_TREE: cwd }),
      ...(index && { GIT_INDEX_FILE: index }),
      ...(owner && { [ownerVariable]: owner }),
      // Without this, even `git status` rewrites the person's index.
      GIT_OPTIONAL_LOCKS: "0",
      GIT_TERMINAL_PROMPT: "0",
      LC_ALL: "C",
    };
  }
}

/** A full disk is no verdict on the work: it pauses the run, and the command is tried again. */
function gitFailure(message: string): LanesError {
  return /No space left on device|Disk quota exceeded|Out of diskspace/.test(message)
    ? new LanesError("store_unwritable", `${message}. Free some disk space.`)
    : new LanesError("git_failed", message);
}
