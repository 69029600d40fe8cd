import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync, rmSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { createInterface } from "node:readline";
import Ajv from "ajv/dist/2020.js";
import { execa } from "execa";
import { eventually, isAlive } from "./processes.js";
import { writeFiles } from "./world.js";

let ajv;

/** Gives what is wrong with a message by Herdr's own schema, if `HERDR_API_SCHEMA` names that. */
function faultOf(kind, message) {
  const file = process.env.HERDR_API_SCHEMA;
  if (!file) return undefined;

  ajv ??= new Ajv({ strict: false, validateFormats: false, code: { optimize: false } }).addSchema(
    JSON.parse(readFileSync(file, "utf8")),
    "herdr",
  );
  return ajv.validate(`herdr#/schemas/${kind}`, message) ? undefined : `${kind} ${JSON.stringify(message)}`;
}

function refusal(code) {
  return Object.assign(new Error(code), { code });
}

/** One pane's or workspace's, under Herdr's rules. */
class Labels {
  kept = new Map();
  #seqs = new Map();

  get values() {
    const live = [...this.kept].filter(([, { until }]) => until > Date.now());
    return Object.fromEntries(live.map(([name, { value }]) => [name, value]));
  }

  report({ source, tokens = {}, ttl_ms, seq }) {
    const names = Object.keys(tokens);
    const ttl = ttl_ms ?? Infinity;
    const isSound = names.length <= 16 && names.every((name) => /^[\w-]{1,32}$/.test(name));
    if (!isSound || !/^[\w:.-]{1,80}$/.test(source) || (ttl_ms && ttl > 86_400_000) || ttl < 1)
      throw refusal("invalid_metadata");
    if (seq <= this.#seqs.get(source)) return;

    const next = new Map([...this.kept].filter(([name]) => name in this.values));
    for (const name of names) {
      const value = [...(tokens[name] ?? "").replace(/\p{Cc}/gu, "").trim()].slice(0, 80).join("");
      if (value) next.set(name, { value, until: Date.now() + ttl });
      else next.delete(name);
    }
    if (next.size > 32) throw refusal("invalid_metadata");
    this.kept = next;
    this.#seqs.set(source, seq);
  }
}

/** A stand-in for Herdr, which cannot be installed for tests. It has one workspace, and its panes are real terminals. */
export class Herdr {
  panes = new Map();
  workspaceTokens = new Labels();
  requests = [];
  /** Stands between each request and its answer. It may change the result, or never call `answer`. */
  intercept = (_request, answer) => answer();
  #faults = [];
  #connections = new Set();
  #count = 0;
  #server;
  #world;

  /** Without its integration in pi, Herdr knows of no session, and restores a shell. */
  static async start(world, { hasIntegration = true } = {}) {
    const herdr = new Herdr();
    herdr.#world = world;
    herdr.socket = join(world.home, "herdr.sock");
    if (hasIntegration)
      writeFiles(world.agentDirectory, {
        "extensions/herdr.js": readFileSync(join(import.meta.dirname, "herdr-integration.js")),
      });

    await herdr.#listen();
    herdr.shell = herdr.#addPane();
    /** That of a person's shell in the first pane. */
    herdr.env = herdr.#environmentOf(herdr.shell);
    return herdr;
  }

  /** Resolves once it has these tokens. */
  paneWith(wanted) {
    const fits = ({ tokens }) =>
      Object.entries(wanted).every(([name, value]) => tokens.values[name] === value);
    return eventually(`a pane has ${JSON.stringify(wanted)}`, () => this.#livePanes().find(fits));
  }

  count(method) {
    return this.requests.filter((request) => request.method === method).length;
  }

  /** Hangs up on every pane. */
  async stop() {
    const pids = this.#livePanes().flatMap(({ pid }) => pid ?? []);
    this.#hangUp();
    this.#server.close();
    await this.#tmux("kill-server").catch(() => {});
    await eventually("Herdr's panes are gone", () => !pids.some(isAlive));
  }

  /** Each pane keeps its id, and is given a new terminal with a plain pi or a shell. */
  async restore() {
    const panes = [...this.panes.values()].filter(({ pid }) => pid);
    for (const pane of panes) Object.assign(pane, { pid: undefined, status: "unknown" });
    this.#renew();
    await this.#listen();
    for (const pane of panes)
      await this.#spawn(pane, pane.session ? ["pi", "--session", pane.session] : ["sh"]);
  }

  async restart() {
    await this.stop();
    await this.restore();
  }

  /** A new server takes over, and kills nothing. */
  handOff() {
    this.#renew();
    this.#hangUp();
  }

  /** Ends its subscriptions, and nothing else. */
  blink() {
    this.#hangUp();
  }

  async closePane(pane) {
    this.panes.delete(pane.id);
    if (pane.pid) await this.#tmux("kill-session", "-t", `=${pane.tmux}`).catch(() => {});
  }

  async close() {
    if (this.#server.listening) await this.stop();
    assert.deepEqual(this.#faults, []);
  }

  #hangUp() {
    for (const connection of this.#connections) connection.destroy();
  }

  #renew() {
    this.workspaceTokens = new Labels();
    for (const pane of this.panes.values())
      Object.assign(pane, { terminal: `term-${++this.#count}`, tokens: new Labels() });
  }

  #addPane() {
    const number = ++this.#count;
    const pane = { id: `w1:p${number}`, terminal: `term-${number}`, status: "unknown", tokens: new Labels() };
    this.panes.set(pane.id, pane);
    return pane;
  }

  #livePanes() {
    for (const { id, pid } of this.panes.values()) if (pid && !isAlive(pid)) this.panes.delete(id);
    return [...this.panes.values()];
  }

  #environmentOf({ id }) {
    const place = { HERDR_WORKSPACE_ID: "w1", HERDR_TAB_ID: id.replace(":p", ":t"), HERDR_PANE_ID: id };
    return { HERDR_ENV: "1", HERDR_SOCKET_PATH: this.socket, ...place };
  }

  #tmux(...args) {
    const options = { env: this.#world.env, extendEnv: false, cwd: this.#world.root };
    return execa("tmux", ["-u", "-S", join(this.#world.home, "herdr.tmux"), ...args], options);
  }

  async #spawn(pane, command, env = {}) {
    const variables = Object.entries({ ...env, ...this.#environmentOf(pane) }).map((pair) => pair.join("="));
    pane.tmux = pane.terminal;
    const session = ["new-session", "-d", "-s", pane.tmux, "-P", "-F", "#{pane_pid} #{pane_tty}"];
    const stay = ["start-server", ";", "set-option", "-s", "exit-empty", "off", ";"];
    const [pid, tty] = (await this.#tmux(...stay, ...session, "env", ...variables, ...command)).stdout.split(
      " ",
    );
    Object.assign(pane, { pid: Number(pid), tty });
  }

  async #listen() {
    rmSync(this.socket, { force: true });
    this.#server = createServer((connection) => {
      this.#connections.add(connection.on("close", () => this.#connections.delete(connection)));
      createInterface(connection.on("error", () => {}))
        .on("error", () => {})
        .once("line", (line) => this.#serve(connection, JSON.parse(line)));
    });
    await once(this.#server.listen(this.socket), "listening");
  }

  async #serve(connection, request) {
    const { id, method, params } = request;
    this.requests.push(request);

    const reply = await Promise.resolve()
      .then(() => this.intercept(request, () => this.#methods[method](params)))
      .then(
        (result = { type: "ok" }) => ({ id, result }),
        ({ code, message }) => ({ id, error: { code: String(code), message } }),
      );

    const faults = [
      faultOf("request", request),
      faultOf(reply.error ? "error_response" : "success_response", reply),
    ];
    const isRefused = reply.error && !reply.error.code.endsWith("_not_found");
    this.#faults.push(...[...faults, isRefused && `${method}: ${reply.error.message}`].filter(Boolean));
    connection[method === "events.subscribe" ? "write" : "end"](`${JSON.stringify(reply)}\n`);
  }

  #pane({ pane_id }) {
    const pane = this.#livePanes().find(({ id }) => id === pane_id);
    if (!pane) throw refusal("pane_not_found");
    return pane;
  }

  #info({ id, terminal, agent, status, session, tokens }) {
    const agent_session = session && { source: "herdr:pi", agent: "pi", kind: "path", value: session };
    const place = { pane_id: id, terminal_id: terminal, workspace_id: "w1", tab_id: id.replace(":p", ":t") };
    const state = { agent, agent_status: status, agent_session, tokens: tokens.values };
    return { type: "pane_info", pane: { ...place, ...state, focused: this.focused === id, revision: 0 } };
  }

  #methods = {
    "events.subscribe": () => ({ type: "subscription_started" }),

    "workspace.get": () => {
      const counts = { number: 1, pane_count: this.panes.size, tab_count: this.panes.size };
      const state = { focused: true, agent_status: "unknown", tokens: this.workspaceTokens.values };
      const names = { workspace_id: "w1", label: "basket", active_tab_id: "w1:t1" };
      return { type: "workspace_info", workspace: { ...names, ...counts, ...state } };
    },
    "workspace.report_metadata": (params) => this.workspaceTokens.report(params),

    "layout.apply": async ({ root }) => {
      const pane = this.#addPane();
      await this.#spawn(pane, root.command, root.env);
      const { workspace_id, tab_id, pane_id } = this.#info(pane).pane;
      const layout = { workspace_id, tab_id, zoomed: false, focused_pane_id: pane_id };
      return { type: "layout_apply", layout: { ...layout, root: { type: "pane", pane_id } } };
    },

    "pane.get": (params) => this.#info(this.#pane(params)),
    "pane.close": (params) => this.closePane(this.#pane(params)),
    "pane.report_metadata": (params) => this.#pane(params).tokens.report(params),
    "pane.focus": (params) => {
      this.focused = params.pane_id;
      return this.#info(this.#pane(params));
    },

    "pane.process_info": async (params) => {
      const { id, pid, tty } = this.#pane(params);
      if (!pid) throw refusal("pane_not_found");

      const { stdout } = await execa("ps", ["-t", tty, "-o", "pid=,pgid=,tpgid=,command="], {
        reject: false,
      });
      const foreground_processes = [...stdout.matchAll(/^ *(\d+) +(\d+) +\2 +(.*?) *$/gm)].map(
        ([, pid, , command]) => {
          const argv = command.split(" ");
          return { pid: Number(pid), name: argv[0].split("/").at(-1), argv0: argv[0], argv };
        },
      );
      return {
        type: "pane_process_info",
        process_info: { pane_id: id, shell_pid: pid, foreground_processes },
      };
    },

    // Only its own integration can name a session, and from then on no other source is heard.
    "pane.report_agent": ({ source, agent, state, agent_session_path, ...params }) => {
      const pane = this.#pane(params);
      if (source === "herdr:pi") pane.session = agent_session_path;
      if (source === "herdr:pi" || !pane.session) Object.assign(pane, { agent, status: state });
    },
    "pane.release_agent": (params) => {
      const pane = this.#pane(params);
      if (!pane.session) Object.assign(pane, { agent: undefined, status: "unknown" });
    },
  };
}
