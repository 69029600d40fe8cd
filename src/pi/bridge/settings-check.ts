import { existsSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import { agentDirectory } from "../../platform/environment.ts";
import { readTextFile } from "../../platform/text-file.ts";

// If a settings file is locked when pi starts, pi continues without that file and any guard extension that it names.

/** pi takes over a lock that is 10 seconds old. */
const lockTimeoutMs = 11_000;
/** pi renames these as it reads them, or another pi may have added them since. */
const unstableNames = ["queueMode", "websockets", "showCacheMissNotices", "skills", "lastChangelogVersion"];
const codeNames = ["extensions", "packages"];

/** Returns the settings file that pi started without, if any. It first waits until that file is no longer locked. */
export async function missedSettings(
  pi: ExtensionAPI,
  context: ExtensionContext,
): Promise<string | undefined> {
  const folders = [
    ...(context.isProjectTrusted() ? [join(context.cwd, ".pi")] : []),
    agentDirectory(process.env),
  ];
  const loaded = pi.getSettings() as Record<string, unknown>;
  const overridden = new Set<string>();

  for (const file of folders.map((folder) => join(folder, "settings.json"))) {
    const written = Object.entries(await settingsIn(file)).filter(([name]) => !overridden.has(name));
    if (written.some(([name, value]) => isMissed(name, value, loaded))) {
      const deadline = performance.now() + lockTimeoutMs;
      while (existsSync(`${file}.lock`) && performance.now() < deadline) await sleep(50);
      return file;
    }
    for (const [name] of written) overridden.add(name);
  }
  return undefined;
}

function isMissed(name: string, value: unknown, loaded: Record<string, unknown>): boolean {
  if (unstableNames.includes(name)) return false;
  return codeNames.includes(name) ? !isDeepStrictEqual(value, loaded[name]) : !(name in loaded);
}

/** Reads a settings file. A missing or broken file counts as empty, because a restart would not help. */
function settingsIn(file: string): Promise<object> {
  return readTextFile(file)
    .then((text) => ({ ...JSON.parse(text) }))
    .catch(() => ({}));
}
