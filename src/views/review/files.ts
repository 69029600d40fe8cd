import * as vscode from "vscode";
import type { Projects } from "../projects/projects.ts";
import { type Target, uriOf } from "../target.ts";

const scheme = "pi-lanes";

/** One side of a file in a handoff. The URI names a git object, so its content never changes. */
export function handoffUri(target: Target, path: string, object: string | undefined): vscode.Uri {
  return uriOf(scheme, path, { ...target, object });
}

/** A file system and not a text provider, so that images and other binary files show as they should. */
export class HandoffFiles implements vscode.FileSystemProvider {
  readonly onDidChangeFile: vscode.Event<vscode.FileChangeEvent[]> = () => this.watch();
  private readonly projects: Projects;
  private readonly registration: vscode.Disposable;

  constructor(projects: Projects) {
    this.projects = projects;
    this.registration = vscode.workspace.registerFileSystemProvider(scheme, this, {
      isReadonly: true,
      isCaseSensitive: true,
    });
  }

  async stat(uri: vscode.Uri): Promise<vscode.FileStat> {
    return { type: vscode.FileType.File, ctime: 0, mtime: 0, size: (await this.readFile(uri)).length };
  }

  async readFile(uri: vscode.Uri): Promise<Uint8Array> {
    const { root, run, key, object } = JSON.parse(uri.query || "{}") as Required<Target> & {
      object?: string;
    };
    if (!object) return new Uint8Array();

    const { base64 } = await this.projects.at(root).client.call("handoff.read", { run, key, object });
    return Buffer.from(base64, "base64");
  }

  watch(): vscode.Disposable {
    return vscode.Disposable.from();
  }

  readDirectory = readOnly;
  createDirectory = readOnly;
  writeFile = readOnly;
  delete = readOnly;
  rename = readOnly;

  dispose(): void {
    this.registration.dispose();
  }
}

function readOnly(uri: vscode.Uri): never {
  throw vscode.FileSystemError.NoPermissions(uri);
}
