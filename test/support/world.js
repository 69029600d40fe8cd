import assert from "node:assert/strict";
import { once } from "node:events";
import {
  mkdirSync,
  mkdtempSync,
  readFileSync,
  realpathSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, dirname, join } from "node:path";
import { DatabaseSync } from "node:sqlite";
import { execa } from "execa";
import { model, provider, providerConfig } from "../../demo/model/server.ts";
import { copySampleProject } from "../../demo/prepare.ts";
import { applyChange } from "../../src/api/runs.ts";
import { Client } from "../../src/client/client.ts";
import { locateProject } from "../../src/platform/project.ts";
import { socketPaths } from "../../src/platform/sockets.ts";
import { ScriptedModel } from "./model.js";
import { eventually, kill, processesWithHome, signal } from "./processes.js";

export const repository = join(import.meta.dirname, "..", "..");

const sharedRuntime = join(repository, ".tools", "runtime");

export function scratchFolder() {
  return realpathSync(mkdtempSync(join(tmpdir(), "pi-lanes-test-")));
}

export function writeFiles(folder, files) {
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    const isData = typeof content === "string" || content instanceof Uint8Array;
    writeFileSync(join(folder, path), isData ? content : JSON.stringify(content));
  }
}

/** A scratch home with the sample project, real pi and a scripted model. No real key or setting reaches it. */
export class World {
  /** The program and arguments that stand for `pi-lanes`. */
  command = [process.execPath, join(repository, "dist", "cli.cjs")];
  /** Under every `configure`. A spare costs a pi that most tests would not use. */
  lanes = { spares: 0 };
  #clients = [];

  static async create(lanes) {
    const world = new World();
    Object.assign(world.lanes, lanes);
    world.model = await ScriptedModel.start();
    world.home = scratchFolder();
    world.root = join(world.home, "basket");
    world.agentDirectory = join(world.home, ".pi", "agent");

    const path = [join(repository, "node_modules", ".bin"), dirname(process.execPath), process.env.PATH];
    world.env = { HOME: world.home, PATH: path.join(delimiter), PI_OFFLINE: "1", LANG: "C.UTF-8" };
    // pi starts twice as fast with its compiled code at hand.
    world.env.NODE_COMPILE_CACHE = join(repository, "node_modules", ".cache", "compiled");
    if (process.env.WORLD_NODE_OPTIONS) world.env.NODE_OPTIONS = process.env.WORLD_NODE_OPTIONS;

    world.configureModel({});
    world.configure({});
    writeFiles(world.home, { ".gitconfig": "[user]\nname = Test\nemail = test@localhost\n" });
    await copySampleProject(join(repository, "demo"), world.root);
    world.store = locateProject(world.root, world.env).store;

    // Node and pi cache compiled code by its path, so all worlds have their copy of ours in one place.
    mkdirSync(sharedRuntime, { recursive: true });
    mkdirSync(dirname(world.store));
    symlinkSync(sharedRuntime, join(dirname(world.store), "runtime"));
    return world;
  }

  /** Rewrites the user's pi settings. */
  configure(settings) {
    const base = { defaultProvider: provider, defaultModel: model, retry: { baseDelayMs: 10 } };
    writeFiles(this.agentDirectory, {
      "settings.json": { ...base, ...settings, lanes: { ...this.lanes, ...settings.lanes } },
    });
  }

  configureModel(changes) {
    const providers = { [provider]: { ...providerConfig(this.model.baseUrl), ...changes } };
    writeFiles(this.agentDirectory, { "models.json": { providers } });
  }

  /** Starts `pi-lanes`. A last argument that is an object holds execa's options. */
  cli(...args) {
    const { env, ...options } = typeof args.at(-1) === "object" ? args.pop() : {};
    const [file, ...first] = this.command;
    const base = {
      cwd: this.root,
      env: { ...this.env, ...env },
      extendEnv: false,
      reject: false,
      stdin: "ignore",
    };
    return execa(file, [...first, ...args], { ...base, ...options });
  }

  async json(...args) {
    const { stdout, stderr } = await this.cli("--json", ...args);
    assert.notEqual(stdout, "", stderr);
    return JSON.parse(stdout);
  }

  /** Starts a host that stays, and resolves once it has taken over from any that was started on demand. */
  async serve(options = {}) {
    const serve = this.cli("serve", options);
    await Promise.race([once(serve.stdout, "data"), serve.then(({ stderr }) => assert.fail(stderr))]);
    return { pid: serve.pid, kill: (...args) => serve.kill(...args), exited: serve };
  }

  /** Saves a script outside the checkout, and gives its path. */
  script(text, name = "flow") {
    writeFiles(this.home, { [`${name}.js`]: text });
    return join(this.home, `${name}.js`);
  }

  run(text, ...flags) {
    return this.json("run", this.script(text), ...flags);
  }

  /** Starts a script and gives the run's id. */
  async start(text, ...flags) {
    const run = await this.run(text, "--detach", ...flags);
    assert.ok(run.id, JSON.stringify(run));
    return run.id;
  }

  /** A client that waits for a host and never starts one. */
  client(options = {}) {
    const client = new Client({ store: this.store, role: "command", giveUpMs: 120_000, ...options });
    this.#clients.push(client);
    return client;
  }

  /** Resolves to the run's view as soon as it passes the check. */
  async until(id, check) {
    const { promise, resolve, reject } = Promise.withResolvers();
    let view;
    const changed = ({ runs }) => {
      view = runs.filter((run) => run.id === id).reduce(applyChange, view);
      if (view && check(view)) resolve(view);
    };

    const client = this.client({
      handlers: { changed },
      onConnect: (host) => host.call("watch", { run: id }),
      onLost: reject,
    });
    client.connect().catch(reject);
    return promise.finally(() => client.close());
  }

  async untilChild(id, key, check) {
    const childOf = (run) => run.children.find((child) => child.key === key);
    return childOf(await this.until(id, (run) => childOf(run) && check(childOf(run))));
  }

  async git(...args) {
    return (await execa("git", args, { cwd: this.root, env: this.env, extendEnv: false })).stdout;
  }

  async commit(files) {
    writeFiles(this.root, files);
    await this.git("add", "--all");
    await this.git("commit", "--message", "Change");
  }

  read(path) {
    return readFileSync(join(this.root, path), "utf8");
  }

  /** Runs SQL on the journal, once no host holds it. */
  async editJournal(sql) {
    await eventually("no host holds the journal", () => {
      const database = new DatabaseSync(join(this.store, "journal.db"));
      try {
        database.exec(sql);
        return true;
      } catch (error) {
        if (!/database is locked/.test(error.message)) throw error;
        return false;
      } finally {
        database.close();
      }
    });
  }

  /** Runs a command on the tmux server that holds the children. */
  async tmux(...args) {
    const options = { env: this.env, extendEnv: false };
    return (await execa("tmux", ["-S", socketPaths(this.store).tmux, ...args], options)).stdout;
  }

  /** The tmux target of a child's pane. */
  async paneOf(pid) {
    const panes = await this.tmux("list-panes", "-a", "-F", "#{pane_pid} #{pane_id}");
    return new RegExp(`^${pid} (.*)$`, "m").exec(panes)[1];
  }

  processes() {
    return processesWithHome(this.home);
  }

  hosts() {
    return this.processes().filter(({ command }) => /cli\.cjs .*serve/.test(command));
  }

  /** The children's pi processes. pi rewrites its command line as it starts. */
  pis() {
    return this.processes().filter(({ command, owner }) => owner && /^pi\b|\/pi --extension/.test(command));
  }

  /** The processes that were started as a "pool" or as a "spare". */
  warmProcesses(role) {
    return this.processes().filter(({ warmProcess }) => warmProcess?.includes(`"role":"${role}"`));
  }

  async killHost() {
    await Promise.all(this.hosts().map(({ pid }) => kill(pid)));
  }

  /** As a power cut would: nothing gets to see anything else die. */
  async killEverything() {
    // What holds a terminal stops first and dies last: tmux wakes a stopped pane, and so does a hang-up.
    const holdsTerminals = ({ command }) => /^(\S*\/)?tmux\b|--type=ptyHost/.test(command);

    for (let all = this.processes(); all.length > 0; all = this.processes()) {
      all.sort((a, b) => holdsTerminals(b) - holdsTerminals(a));
      for (const { pid } of all) signal(pid, "SIGSTOP");
      for (const { pid } of all.toReversed()) signal(pid, "SIGKILL");
    }
  }

  /** No worktree, branch or ref of ours is in the repository. */
  async assertNoTrace() {
    assert.equal((await this.git("worktree", "list")).split("\n").length, 1);
    assert.equal(await this.git("for-each-ref", "--format=%(refname)"), "refs/heads/main");
  }

  /** Fails if anything but an idle host has been left running. */
  async close({ expectQuiet = true } = {}) {
    for (const client of this.#clients) client.close();

    try {
      if (expectQuiet)
        await eventually(
          "only a host is left",
          () => this.processes().length === this.hosts().length,
          15_000,
        );
    } catch {
      assert.fail(`Left running: ${JSON.stringify(this.processes())}`);
    } finally {
      await this.killEverything();
      this.model.close();
      for (const path of [this.home, ...Object.values(socketPaths(this.store))])
        rmSync(path, { recursive: true, force: true });
    }
  }
}

/** For a suite of many children that is not about where they run. It takes a fraction of the time. */
export const headless = { backend: "headless" };

/** Gives each test of a suite its own world, with these as its `lanes` settings. */
export function eachInWorld(receive, lanes) {
  let world;

  beforeEach(async () => {
    world = await World.create(lanes);
    await receive(world);
  });
  afterEach(function () {
    return world.close({ expectQuiet: this.currentTest.state === "passed" });
  });
}
