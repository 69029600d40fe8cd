import { type ExecFileException, execFile } from "node:child_process";
import { statSync } from "node:fs";
import { simpleGit } from "simple-git";
import { LanesError } from "../../base/errors.ts";
import { ownerVariable } from "../../platform/environment.ts";
import { type GitPath, namesIn } from "./names.ts";

/** Overrides the settings with which the user's configuration could block our commands or hide a change from them. */
const neutralConfig = [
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

/** The first setting turns off hook files. The others turn off hooks that git's configuration defines. */
const noHooks = [
  "core.hooksPath=/dev/null",
  ...["reference-transaction", "post-index-change", "post-checkout", "pre-auto-gc"].map(
    (event) => `hook.${event}.enabled=false`,
  ),
];

/** Variables that name a repository, or that would change what our commands read or print. */
const unwantedVariables =
  /^GIT_(DIR|COMMON_DIR|(IMPLICIT_)?WORK_TREE|INDEX_FILE|(ALTERNATE_)?OBJECT_DIRECTOR(Y|IES)|PREFIX|NAMESPACE|CONFIG|GRAFT_FILE|SHALLOW_FILE|QUARANTINE_PATH|REPLACE_REF_BASE|ATTR_SOURCE|EXTERNAL_DIFF|DIFF_OPTS|\w+_PATHSPECS|REFLOG_ACTION|(AUTHOR|COMMITTER)_DATE)$/;

export const ourEmail = "pi-lanes@localhost";
const ourIdentity = {
  GIT_AUTHOR_NAME: "Pi Lanes",
  GIT_AUTHOR_EMAIL: ourEmail,
  GIT_COMMITTER_NAME: "Pi Lanes",
  GIT_COMMITTER_EMAIL: ourEmail,
};

const maxOutputBytes = 2 ** 30;

export interface GitOptions {
  cwd: string;
  /** An explicit git directory, with `cwd` as its work tree, so that no file in `cwd` can redirect git. */
  gitDirectory?: string;
  /** An index file to use instead of the repository's own. */
  index?: string;
  config?: string[];
  /** The environment of the run or of the user, which may hold credentials. The default is the host's. */
  env?: NodeJS.ProcessEnv;
  /** Leaves the user's hooks turned on, for a command that reads their settings. */
  hasHooks?: boolean;
  input?: string | Buffer;
  /** Makes commits in the user's name, and not in the name of Pi Lanes. */
  isInUsersName?: boolean;
  /** The date of new commits. The default is now. */
  date?: string;
  /** Marks the git processes, so that a later host can end any that this host left running. */
  owner?: string;
  signal?: AbortSignal;
}

/** Runs git. Any exit status other than 0 becomes a `git_failed` error that quotes git's message. */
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

  /** Runs a command that has `-z`, and splits its output. */
  async records(...args: string[]): Promise<string[]> {
    return (await this.run(...args)).split("\0").slice(0, -1);
  }

  /** Works like `records`, but keeps the exact bytes of paths that go back to git or to the file system. */
  async names(...args: string[]): Promise<GitPath[]> {
    return namesIn(await this.bytes(...args));
  }

  async bytes(...args: string[]): Promise<Buffer> {
    return (await this.call(args, [0])).output;
  }

  /** Runs a command that answers "no" with exit status 1. */
  async ask(...args: string[]): Promise<{ yes: boolean; output: Buffer }> {
    const { status, output } = await this.call(args, [0, 1]);
    return { yes: status === 0, output };
  }

  /** Returns the commit that a revision names, if there is one. */
  async findCommit(revision: string): Promise<string | undefined> {
    const { yes, output } = await this.ask("rev-parse", "--verify", "--quiet", `${revision}^{commit}`);
    return yes ? output.toString().trim() : undefined;
  }

  resolveTree(commit: string): Promise<string> {
    return this.line("rev-parse", `${commit}^{tree}`);
  }

  async isAncestor(ancestor: string, commit: string): Promise<boolean> {
    return ancestor === commit || (await this.ask("merge-base", "--is-ancestor", ancestor, commit)).yes;
  }

  /** Returns `undefined` if git is not installed. */
  async version(): Promise<string | undefined> {
    const { installed, major, minor, patch } = await simpleGit()
      .env({ PATH: this.environment().PATH })
      .version();
    return installed ? `${major}.${minor}.${patch}` : undefined;
  }

  commitTree(tree: string, parents: string[], message: string): Promise<string> {
    const parentArgs = [...new Set(parents)].flatMap((parent) => ["-p", parent]);
    return this.with({ input: message }).line("commit-tree", "--no-gpg-sign", ...parentArgs, tree);
  }

  private async call(args: string[], accepted: number[]): Promise<{ status: number; output: Buffer }> {
    const { cwd, input, signal, hasHooks } = this.options;
    const config = [...neutralConfig, ...(hasHooks ? [] : noHooks), ...(this.options.config ?? [])];
    signal?.throwIfAborted();
    // Node's own error for a bad `cwd` would not be reported as a git failure.
    if (!statSync(cwd, { throwIfNoEntry: false })?.isDirectory())
      throw gitFailure(`git ${args[0]} failed: there is no folder ${cwd}`);

    const all = [...config.flatMap((setting) => ["-c", setting]), ...args];
    const env = this.environment();
    const options = { cwd, env, encoding: "buffer", maxBuffer: maxOutputBytes, signal } as const;
    const { promise, resolve } = Promise.withResolvers<[ExecFileException | null, Buffer, Buffer]>();
    // A write error is ignored: git may exit before it has read its input, and its exit status then says why.
    execFile("git", all, options, (...result) => resolve(result))
      .stdin?.on("error", () => {})
      .end(input);

    const [error, output, stderr] = await promise;
    const status = error ? error.code : 0;
    if (typeof status === "number" && accepted.includes(status)) return { status, output };

    signal?.throwIfAborted();
    if (status === "ENOENT")
      throw new LanesError("git_failed", "git is not on PATH. Install git, or run without worktrees", error);
    const ending = typeof status === "number" ? `exit status ${status}` : (error?.signal ?? error?.message);
    throw gitFailure(`git ${args[0]} failed in ${cwd}: ${stderr.toString().trim() || ending}`);
  }

  private environment(): NodeJS.ProcessEnv {
    const { cwd, gitDirectory, index, owner, isInUsersName, date, env = process.env } = this.options;
    const inherited = Object.entries(env).filter(([name]) => !unwantedVariables.test(name));

    return {
      ...Object.fromEntries(inherited),
      ...(!isInUsersName && ourIdentity),
      ...(gitDirectory && { GIT_DIR: gitDirectory, GIT_WORK_TREE: cwd }),
      ...(date && { GIT_AUTHOR_DATE: date, GIT_COMMITTER_DATE: date }),
      ...(index && { GIT_INDEX_FILE: index }),
      ...(owner && { [ownerVariable]: owner }),
      // Without this, even `git status` rewrites the user's index.
      GIT_OPTIONAL_LOCKS: "0",
      GIT_TERMINAL_PROMPT: "0",
      LC_ALL: "C",
    };
  }
}

/** Gives a full disk its own error code, so that the run pauses and tries the command again instead of failing. */
function gitFailure(message: string): LanesError {
  return /No space left on device|Disk quota exceeded|Out of diskspace/.test(message)
    ? new LanesError("store_unwritable", `${message}. Free some disk space.`)
    : new LanesError("git_failed", message);
}

/** The subjects of the commits that we make as bases. They may hold files that the user has never committed. */
export const baseSubjects = {
  snapshot: "Snapshot of uncommitted changes",
  join: "Commits that the child brought in",
};

/** The `git log` format that `isOurBase` reads. A rebase keeps both fields when it copies a commit. */
export const authorshipFormat = "%ae %s";

export function isOurBase(authorship = ""): boolean {
  return Object.values(baseSubjects).some((subject) => authorship === `${ourEmail} ${subject}`);
}
