import { existsSync, readdirSync } from "node:fs";
import { basename, dirname, join, relative, resolve } from "node:path";
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import type { BridgeSetup, PrivateCopy } from "../../api/bridge.ts";
import { enclosingWorktree, isWithin } from "../../platform/project.ts";
import { readIfPresent } from "../../platform/store-lookup.ts";
import { followLinks, pathOpenedBy } from "./tool-paths.ts";

interface ProtectedFolder {
  path: string;
  /** Completes "The file is in". */
  name: string;
  /** Whether the folder's files have counterparts in the child's worktree. */
  isCopy?: boolean;
}

/**
 * Keeps the file tools of a child in a worktree out of the checkout, other worktrees and the store. pi sends the calls
 * that a script makes through the same event, and blocks a call whose handler throws.
 */
export function guardWrites(pi: ExtensionAPI, setup: BridgeSetup): void {
  const copy = setup.privateCopy;
  if (!copy) return;

  pi.on("tool_call", ({ toolName, input }, { cwd }) => {
    const { path } = input as { path?: unknown };
    if ((toolName !== "edit" && toolName !== "write") || typeof path !== "string") return undefined;

    const tool = toolName === "edit" ? "edit" : "write";
    // Some versions of pi drop a leading "@".
    const reason = [path, ...(path.startsWith("@") ? [path.slice(1)] : [])]
      .map((given) => checkWrite(pathOpenedBy(tool, given, cwd), copy, setup))
      .find(Boolean);
    return reason ? { block: true, reason } : undefined;
  });
}

function checkWrite(path: string, copy: PrivateCopy, setup: BridgeSetup): string | undefined {
  const target = followLinks(path);
  const own = followLinks(copy.worktree);
  if (target === join(own, ".git"))
    return `Refused: ${path} links your folder to git, and must not be changed.`;
  if (isWithin(own, target) || (copy.output && target === followLinks(copy.output))) return undefined;

  // One folder may be inside another, as worktrees are inside the store. The innermost describes the file best.
  const [folder] = protectedFolders(target, copy, setup)
    .map((each) => ({ ...each, path: followLinks(each.path) }))
    .filter((each) => isWithin(each.path, target))
    .sort((a, b) => b.path.length - a.path.length);
  if (!folder) return undefined;

  const subject = target === path ? path : `${path} leads through a link to ${target}, which`;
  return `Refused: ${subject} is in ${folder.name}. You work in a private copy of the project. ${adviceFor(target, folder, copy)}`;
}

function adviceFor(target: string, folder: ProtectedFolder, { worktree, output }: PrivateCopy): string {
  if (!folder.isCopy) return `Write in ${worktree}${output ? `, or to your output file, ${output}` : ""}.`;

  const match = join(worktree, relative(folder.path, target));
  return isWithin(followLinks(worktree), followLinks(match))
    ? `Use ${match} instead.`
    : `The matching path, ${match}, leads out of your copy through a link. To change the file, first replace that link with a copy of what it points to.`;
}

/** Lists the protected folders. This is done for each call, because worktrees are added and removed while a child runs. */
function protectedFolders(
  target: string,
  { checkout, commonDirectory }: PrivateCopy,
  { project, runtime }: BridgeSetup,
): ProtectedFolder[] {
  // A run may also have worktrees of other repositories.
  const other = enclosingWorktree(target);
  const isSameRepository = other?.commonDirectory === commonDirectory;

  return [
    { path: commonDirectory, name: "the repository's git directory" },
    { path: checkout, name: "the user's checkout", isCopy: true },
    { path: project.root, name: "the user's checkout" },
    ...listWorktrees(commonDirectory).map((path) => ({ path, name: "another worktree", isCopy: true })),
    ...(other ? [{ path: other.path, name: "another worktree", isCopy: isSameRepository }] : []),
    { path: project.store, name: "the store of Pi Lanes" },
    { path: runtime.folder, name: "the store of Pi Lanes" },
  ];
}

/** Lists all worktrees of a repository, including the main one and those that the user made. */
function listWorktrees(commonDirectory: string): string[] {
  const registry = join(commonDirectory, "worktrees");
  const linked = (existsSync(registry) ? readdirSync(registry) : []).flatMap((name) => {
    const link = readIfPresent(join(registry, name, "gitdir"))?.trim();
    return link ? dirname(resolve(registry, name, link)) : [];
  });
  return basename(commonDirectory) === ".git" ? [dirname(commonDirectory), ...linked] : linked;
}
