import * as vscode from "vscode";
import type { ReviewComment } from "../../api/handoffs.ts";
import { limits } from "../../base/limits.ts";
import { shortHash } from "../../platform/project.ts";
import type { Projects } from "../projects/projects.ts";
import type { Target } from "../target.ts";

const handoffScheme = "pi-lanes";

/** One version of one file of a handoff. It names a git object, so its content never changes. */
export interface HandoffFile extends Required<Pick<Target, "root" | "run" | "key">> {
  path: string;
  object?: string;
  /** The side of the child's change. A file without a side cannot be commented on. */
  side?: ReviewComment["side"];
  /** A short description replaces the content, because the multi-file diff editor shows only text. */
  isSummary?: boolean;
}

/**
 * Returns the same URI for the same file, so comments can find it. The address goes in the authority, which ignores
 * case and so needs hex. A query would not work: the image preview of VS Code 1.114 cannot load such a URI.
 */
export function handoffUri({ root, run, key, path, object, side, isSummary }: HandoffFile): vscode.Uri {
  const authority = Buffer.from(
    JSON.stringify({ root, run, key, name: shortHash(path), object, side, isSummary }),
  ).toString("hex");
  return vscode.Uri.from({ scheme: handoffScheme, authority, path: `/${path}` });
}

export function handoffFileAt(uri: vscode.Uri | undefined): HandoffFile | undefined {
  if (uri?.scheme !== handoffScheme) return undefined;

  // Other extensions probe for neighbouring files under the same authority. The hash of the path rejects those.
  const { name, ...file } = JSON.parse(Buffer.from(uri.authority, "hex").toString());
  const path = uri.path.slice(1);
  return name === shortHash(path) ? { ...file, path } : undefined;
}

/** Serves the files of handoffs. It is a file system, because a text provider cannot show images. */
export function serveHandoffFiles(projects: Projects): vscode.Disposable {
  const files: vscode.FileSystemProvider = {
    async stat(uri) {
      const { size, summary } = await measure(uri);
      return { type: vscode.FileType.File, ctime: 0, mtime: 0, size: summary?.length ?? size };
    },

    async readFile(uri) {
      const { file, summary } = await measure(uri);
      if (summary || !file.object) return summary ?? new Uint8Array();

      const { root, run, key, object, path } = file;
      const { base64 } = await projects.at(root).client.call("handoff.read", { run, key, object, path });
      return Buffer.from(base64, "base64");
    },

    // The files never change.
    onDidChangeFile: () => vscode.Disposable.from(),
    watch: () => vscode.Disposable.from(),
    readDirectory: readOnly,
    createDirectory: readOnly,
    writeFile: readOnly,
    delete: readOnly,
    rename: readOnly,
  };

  async function measure(uri: vscode.Uri): Promise<{ file: HandoffFile; size: number; summary?: Buffer }> {
    const file = handoffFileAt(uri);
    if (!file) throw vscode.FileSystemError.FileNotFound(uri);

    const { root, run, key, object, path } = file;
    if (!object) return { file, size: 0 };

    const size = await projects.at(root).client.call("handoff.size", { run, key, object, path });
    const isTooLarge = size > limits.viewedFileBytes;
    if (!file.isSummary && !isTooLarge) return { file, size };

    const advice = isTooLarge
      ? "The file is too large to show."
      : "To see the file, click it under Handoffs.";
    const facts = `${file.isSummary ? "Binary" : "Text"}, ${size.toLocaleString("en")} bytes, object ${object.slice(0, 10)}.`;
    return { file, size, summary: Buffer.from(`${facts}\n${advice}\n`) };
  }

  const options = { isReadonly: true, isCaseSensitive: true };
  return vscode.workspace.registerFileSystemProvider(handoffScheme, files, options);
}

function readOnly(uri: vscode.Uri): never {
  throw vscode.FileSystemError.NoPermissions(uri);
}
