import { dirname, resolve } from "node:path";
import { LanesError } from "../base/errors.ts";
import { Client, type ClientOptions } from "../client/client.ts";
import type { Environment } from "../platform/environment.ts";
import { bareEnvironment, ownerVariable, portableEnvironment } from "../platform/environment.ts";
import { hasStore, locateProject, type Project } from "../platform/project.ts";
import { installRuntime, type Runtime, startServe } from "../platform/runtime.ts";

export interface Connection extends Pick<ClientOptions, "handlers" | "onConnect" | "onLost"> {
  /** The environment for a `serve` that we start. The default is ours, unless this process belongs to a run. */
  serveEnvironment?: Environment;
}

/** One invocation of the CLI: its project, its connections to the host, and its output. */
export class Invocation {
  readonly cwd: string;
  readonly project: Project;
  readonly json: boolean;
  readonly env = portableEnvironment(process.env);
  readonly packageFolder = dirname(import.meta.dirname);
  private readonly clients: Client[] = [];

  constructor({ C: folder = ".", json = false }: { C?: string; json?: boolean }) {
    this.cwd = resolve(folder);
    this.project = locateProject(this.cwd, process.env);
    this.json = json;
  }

  runtime(): Runtime {
    return installRuntime(this.packageFolder, this.project);
  }

  connect({ serveEnvironment, ...options }: Connection = {}): Client {
    const env = serveEnvironment ?? (process.env[ownerVariable] ? bareEnvironment(this.env) : this.env);
    const spawnHost = (): Promise<void> => startServe(this.runtime(), this.project, env);
    const client = new Client({
      store: this.project.store,
      role: "command",
      spawnHost,
      packageFolder: this.packageFolder,
      ...options,
    });
    this.clients.push(client);
    return client;
  }

  /** Returns `undefined` if the project has no store, so that a command which only lists things does not create one. */
  connectIfStore(): Client | undefined {
    return hasStore(this.project) ? this.connect() : undefined;
  }

  connectForRun(run: string): Client {
    return this.connectFor(`run "${run}"`);
  }

  /** Connects for a command about something that must already exist. */
  connectFor(subject: string): Client {
    this.requireStore(subject);
    return this.connect();
  }

  requireStoreForRun(run: string): void {
    this.requireStore(`run "${run}"`);
  }

  /** Throws if the project has no store. A command about something that already exists must not create one. */
  requireStore(subject: string): void {
    if (hasStore(this.project)) return;
    throw new LanesError(
      "not_found",
      `There is no ${subject}: nothing has been run in ${this.project.root}. Use -C for another project.`,
    );
  }

  /** Prints the command's result: the value with `--json`, and otherwise the lines, which must be safe to print. */
  print(value: object, lines: () => string[]): void {
    const text = this.json ? JSON.stringify(value, null, 2) : lines().join("\n");
    if (text) process.stdout.write(`${text}\n`);
  }

  close(): void {
    for (const client of this.clients) client.close();
  }
}
