import { execFileSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { lstatSync, mkdirSync, readdirSync, readFileSync, readlinkSync, rmSync } from "node:fs";
import { join } from "node:path";
import { LanesError } from "../../src/base/errors.ts";
import { newId } from "../../src/base/ids.ts";
import { systemClock } from "../../src/orchestrator/adapters/system-clock.ts";
import { Applies } from "../../src/orchestrator/applies/applies.ts";
import { resolveBase } from "../../src/orchestrator/git/base.ts";
import { gitEnvironment } from "../../src/orchestrator/git/environment.ts";
import { Git } from "../../src/orchestrator/git/git.ts";
import { createBranch } from "../../src/orchestrator/handoffs/branch.ts";
import { Runs } from "../../src/orchestrator/state/runs.ts";
import { handoffView } from "../../src/orchestrator/state/views.ts";
import { Journal } from "../../src/orchestrator/storage/journal.ts";
import { managerOf } from "../../src/orchestrator/worktrees/manager.ts";
import { eventually } from "./processes.js";
import { realServices } from "./services.js";
import { planOf, specOf } from "./stage.js";
import { scratchFolder, writeFiles } from "./world.js";

/** Every file, link and folder below a folder, with its permissions and bytes. */
export function contentsOf(folder, { folders = true } = {}, prefix = "") {
  const at = (name) => Buffer.concat([Buffer.from(`${folder}/`), Buffer.from(name, "latin1")]);

  return Object.fromEntries(
    readdirSync(at(prefix), "latin1").flatMap((entry) => {
      const name = prefix + entry;
      const found = lstatSync(at(name));
      if (name === ".git") return [];
      if (found.isSymbolicLink()) return [[name, `-> ${readlinkSync(at(name), "latin1")}`]];
      if (found.isFile())
        return [[name, `${(found.mode & 0o777).toString(8)} ${readFileSync(at(name), "latin1")}`]];
      return [
        ...(folders ? [[name, "folder"]] : []),
        ...Object.entries(contentsOf(folder, { folders }, `${name}/`)),
      ];
    }),
  );
}

/** Real git, the real journal and the real worktree code in this process, with no pi: the test does the child's work. */
export class Workshop {
  home = scratchFolder();
  root = join(this.home, "project");
  store = join(this.home, "store");
  #outerEnv = { ...process.env };

  constructor(files = { "a.txt": lines("a") }) {
    Object.assign(process.env, { HOME: this.home, XDG_CONFIG_HOME: this.home, GIT_CONFIG_NOSYSTEM: "1" });
    writeFiles(this.home, { ".gitconfig": "[user]\nname = Test\nemail = test@localhost\n" });
    mkdirSync(this.root);
    this.git("init", "--initial-branch=main");
    this.commit(files);
    this.open();
  }

  /** Becomes the host, in place of the one before. */
  open() {
    this.closing?.abort();
    this.journal?.close();

    this.closing = new AbortController();
    this.journal = Journal.open(this.store);
    this.runs = new Runs(this.store, this.journal, systemClock);
    const project = { root: this.root, store: this.store };
    this.services = realServices(project, this.closing.signal);
    this.applies = new Applies(this.services, this.runs);
  }

  git(...args) {
    return execFileSync("git", args, { cwd: this.root, stdio: "pipe", encoding: "utf8" }).trimEnd();
  }

  /** Runs a shell script in the checkout. */
  sh(script, cwd = this.root) {
    return execFileSync("sh", ["-ec", script], { cwd, stdio: "pipe", encoding: "utf8" }).trimEnd();
  }

  commit(files) {
    writeFiles(this.root, files);
    this.git("add", "--all");
    this.git("commit", "--allow-empty", "--message", "Change");
  }

  read(path) {
    return readFileSync(join(this.root, path), "utf8");
  }

  configure(lanes) {
    writeFiles(this.home, { "agent/settings.json": { lanes } });
  }

  /** A run with one child, whose worktree is ready. */
  async allocate({
    key = "a",
    source = this.root,
    baseRef,
    snapshot,
    trusted = false,
    signal = this.closing.signal,
  } = {}) {
    const id = newId();
    const path = join(this.store, "worktrees", `${key}-${id}`);
    const { leftOut: _, ...base } = await resolveBase(new Git({ cwd: source }), { baseRef, snapshot });
    const worktree = {
      ...base,
      path,
      branch: `pi-lanes/${id}/${key}`,
    };

    const run = this.runs.create(
      id,
      specOf("", {
        agentDirectory: join(this.home, "agent"),
        trusted,
        branch: this.git("branch", "--show-current"),
      }),
      [],
    );
    run.record({
      type: "script.launched",
      call: 1,
      children: [{ ...planOf(key), id: randomUUID(), cwd: path, worktree }],
    });

    const work = new Work(this, id, key, path);
    await work.manager.prepare(async () => ({ ...process.env }), signal);

    // Files are stamped by a coarse clock. A real child takes far longer to start than that lags.
    await eventually("the file system's clock has caught up", () => {
      writeFiles(this.home, { clock: "" });
      return lstatSync(join(this.home, "clock")).ctimeMs > work.worktree.phase.readyAt + 1;
    });
    return work;
  }

  /** A handoff made by a shell script, or of these files. */
  async handoff(edit, options) {
    const work = await this.allocate(options);
    if (typeof edit === "string") work.sh(edit);
    else writeFiles(work.path, edit);
    return work.finish();
  }

  apply(works, { files, revision, id = newId(), ...options } = {}) {
    const handoffs = [works].flat().map(({ address }) => ({ ...address, files, revision }));
    return this.applies.start({
      id,
      handoffs,
      markers: false,
      cwd: this.root,
      env: { ...process.env },
      ...options,
    });
  }

  undo(options) {
    return this.applies.undo({ id: newId(), ...options });
  }

  close() {
    this.closing.abort();
    this.journal.close();
    rmSync(this.home, { recursive: true });
    for (const name of Object.keys(process.env)) if (!(name in this.#outerEnv)) delete process.env[name];
    Object.assign(process.env, this.#outerEnv);
  }
}

class Work {
  constructor(shop, run, key, path) {
    Object.assign(this, { shop, address: { run, key }, path });
  }

  get run() {
    return this.shop.runs.get(this.address.run);
  }

  get child() {
    return this.run.child(this.address.key);
  }

  get worktree() {
    return this.child.worktree;
  }

  get handoff() {
    return this.run.handoffOf(this.child);
  }

  get manager() {
    return managerOf(this.shop.services, this.handoff);
  }

  get view() {
    return handoffView(this.run.handoffOf(this.child));
  }

  /** The paths in its patch. */
  get files() {
    return this.shop
      .git("apply", "--numstat", "-z", this.view.patchPath)
      .split("\0")
      .slice(0, -1)
      .map((line) => line.split("\t")[2]);
  }

  sh(script) {
    return this.shop.sh(script, this.path);
  }

  /** With the variables that a child's commands have, and so with its own stash. */
  async shAsChild(script) {
    const env = { ...process.env, ...(await gitEnvironment(process.env, this.path)) };
    return execFileSync("sh", ["-ec", script], { cwd: this.path, env, stdio: "pipe", encoding: "utf8" });
  }

  async finish() {
    const { key } = this.address;
    await this.manager.capture();
    this.run.record(
      {
        type: "child.settled",
        key,
        outcome: { state: "complete", output: "" },
        usage: { tokens: 0, costUsd: 0 },
      },
      { type: "run.ending", ending: { state: "complete", result: null } },
      { type: "run.ended" },
    );
    return this;
  }

  branch(name, options) {
    return createBranch(this.shop.services, this.handoff, { name, ...options });
  }

  /** Records what sending a conflict back records, without the message to the child. */
  async startMove() {
    const { base: onto } = await resolveBase(new Git({ cwd: this.shop.root }), { snapshot: true });
    this.run.record({ type: "worktree.moving", key: this.address.key, onto });
  }

  /** As a resumed child would. */
  async revise(script) {
    await this.manager.prepare(async () => ({ ...process.env }), this.shop.closing.signal);
    this.sh(script);
    return this.finish();
  }
}

/** Nine lines, far enough apart for edits to the first and the last to merge. */
export function lines(word) {
  return Array.from({ length: 9 }, (_, index) => `${word}${index + 1}\n`).join("");
}

/** A shell command that replaces text in a file, with any `sed`. */
export function replace(file, from, to) {
  return `sed s/${from}/${to}/ ${file} > ../replaced; cat ../replaced > ${file}; rm ../replaced`;
}

export function eachInWorkshop(receive) {
  let shop;
  beforeEach(() => {
    shop = new Workshop();
    receive(shop);
  });
  afterEach(() => shop.close());
}

/** Runs `work`, during which the git command of ours for which `fails` is true throws. It may have had its effect first. */
export async function withGitFailure({ fails, isAfterEffect = false }, work) {
  const { call } = Git.prototype;
  let count = 0;

  Git.prototype.call = async function (args, accepted) {
    if (!fails(args, count++)) return call.call(this, args, accepted);
    if (isAfterEffect) await call.call(this, args, accepted).catch(() => {});
    throw new LanesError("git_failed", `git ${args[0]} failed on purpose`);
  };
  try {
    return await work();
  } finally {
    Git.prototype.call = call;
  }
}
