import { join, resolve } from "node:path";
import { activeRunsFolder } from "../../platform/project.ts";

interface Named {
  key: string;
  id: string;
}

/** Returns a child's name for paths, refs and tmux. It is safe in all three, and unique even where case is ignored. */
export function slugOf({ key, id }: Named): string {
  return `${key.replace(/[.~]/g, "-").slice(0, 40)}-${id.slice(0, 8)}`;
}

/** Returns the command name of a gate. The gate runs as a separate command after each prompt. */
export function gateName(child: Named, prompt: number): string {
  return `${slugOf(child)}-gate-${prompt}`;
}

/** Holds the stderr of pools and spares. */
export function warmProcessLogFile(store: string): string {
  return join(store, "standby.log");
}

/** Holds the stderr of the mains that other mains have opened. */
export function mainLogFile(store: string): string {
  return join(store, "mains.log");
}

export function worktreesFolder(store: string): string {
  return join(store, "worktrees");
}

/** Holds both versions of each file that an apply changed, and the output of its checks. */
export function applyFolder(store: string, apply: string): string {
  return join(store, "applies", apply);
}

/** The paths of a run's files. */
export class RunLayout {
  readonly folder: string;
  readonly status: string;
  readonly receipt: string;
  readonly result: string;
  readonly manifest: string;
  /** What the checkout held when the run ended. */
  readonly checkout: string;
  readonly activeMarker: string;

  constructor(store: string, run: string) {
    this.folder = join(store, "runs", run);
    this.status = join(this.folder, "status.json");
    this.receipt = join(this.folder, "workflow-receipt.json");
    this.result = join(this.folder, "result.md");
    this.manifest = join(this.folder, "handoffs", `${run}.json`);
    this.checkout = join(this.folder, "checkout.json");
    this.activeMarker = join(activeRunsFolder(store), run);
  }

  childFolder(child: Named): string {
    return join(this.folder, "children", slugOf(child));
  }

  session(child: Named): string {
    return join(this.childFolder(child), "session.jsonl");
  }

  report(child: Named, attempt: number): string {
    return join(this.childFolder(child), `attempt-${attempt}.json`);
  }

  /** Lists the shells that an attempt's pi has started. */
  shells(child: Named, attempt: number): string {
    return join(this.childFolder(child), `attempt-${attempt}.shells`);
  }

  stderr(child: Named, attempt: number): string {
    return join(this.childFolder(child), `attempt-${attempt}.log`);
  }

  /** Returns the path, without an extension, of the set-up command's files. */
  setup(child: Named): string {
    return join(this.childFolder(child), "setup");
  }

  /** Returns the path at which a relative `output` is saved. */
  output(path: string): string {
    return resolve(this.folder, "outputs", path);
  }

  /** Returns the path, without an extension, of the files of one execution of a gate or a host command. */
  command(name: string, reruns = 0): string {
    return join(this.folder, "commands", reruns > 0 ? `${name}.${reruns + 1}` : name);
  }

  /** Receives the ignored files that a child created, when its worktree is removed. */
  ignored(child: Named): string {
    return join(this.childFolder(child), "ignored");
  }

  patch(child: Named, revision: number): string {
    return join(this.folder, "handoffs", `${slugOf(child)}${revision > 1 ? `.${revision}` : ""}.patch`);
  }
}

export function stdoutOf(stem: string): string {
  return `${stem}.out`;
}

export function logOf(stem: string): string {
  return `${stem}.log`;
}
