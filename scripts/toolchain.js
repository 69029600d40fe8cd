// Finds or installs what `npm start` and `npm test` need. This file must work on any Node, without npm packages.
import { spawn, spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { fileURLToPath } from "node:url";

export const root = join(dirname(fileURLToPath(import.meta.url)), "..");
export const tools = join(root, ".tools");

export const hasDesktop =
  process.platform === "darwin" || Boolean(process.env.DISPLAY || process.env.WAYLAND_DISPLAY);

function giveUp(message) {
  console.error(`\n${message}`);
  process.exit(1);
}

export function onPath(...names) {
  const folders = (process.env.PATH ?? "").split(delimiter).filter(Boolean);
  return names.flatMap((name) => folders.map((folder) => join(folder, name))).find(existsSync);
}

/** Runs a program in the checkout, with its output on our standard error. Returns whether it succeeded. */
export function run(file, args, env = {}) {
  return (
    spawnSync(file, args, { cwd: root, stdio: ["ignore", 2, 2], env: { ...process.env, ...env } }).status ===
    0
  );
}

/** Returns the path of a program in `.tools`. Installs the program from conda-forge if it is missing. */
function fromCondaForge(program, spec, advice, folder = program) {
  const prefix = join(tools, folder);
  const stamp = join(prefix, ".installed");

  if (!existsSync(stamp)) {
    const installer = onPath("micromamba", "mamba", "conda");
    if (!installer)
      giveUp(`${advice} Or install micromamba, and this command will fetch it from conda-forge.`);

    console.error(`Installing ${spec} from conda-forge into ${prefix}`);
    const args = [
      "create",
      "--yes",
      "--quiet",
      "--prefix",
      prefix,
      "--override-channels",
      "-c",
      "conda-forge",
      spec,
    ];
    if (!run(installer, args)) giveUp(`Could not install ${spec}. ${advice}`);
    writeFileSync(stamp, "");
  }
  return join(prefix, "bin", program);
}

function putOnPath(program) {
  process.env.PATH = `${dirname(program)}${delimiter}${process.env.PATH}`;
}

/** Puts a recent Node on PATH. If this Node is too old for pi, reruns the script on Node 22 and never returns. */
export async function ensureNode() {
  const isRecent = process.versions.node.localeCompare("22.19.0", "en", { numeric: true }) >= 0;
  const node = isRecent
    ? process.execPath
    : fromCondaForge("node", "nodejs>=22.19,<23", "Install Node 22.19 or later.");
  putOnPath(node);
  if (isRecent) return;

  // Ctrl-C also reaches the new process, so this process ignores it and waits for that process to exit.
  const again = spawn(node, process.argv.slice(1), { stdio: "inherit" });
  process.on("SIGINT", () => {}).on("SIGTERM", () => again.kill());
  process.exit(await new Promise((resolve) => again.on("exit", (status) => resolve(status ?? 1))));
}

export function ensurePackages() {
  const stamp = join(root, "node_modules", ".lock-digest");
  const digest = createHash("sha256")
    .update(readFileSync(join(root, "package-lock.json")))
    .digest("hex");
  if (existsSync(stamp) && readFileSync(stamp, "utf8") === digest) return;

  console.error("Installing the npm packages, including pi");
  // The last two flags override settings inherited from an enclosing `npm install --global` or `npm pack --dry-run`.
  const args = ["ci", "--ignore-scripts", "--include=dev", "--global=false", "--dry-run=false"];
  if (!run("npm", args)) giveUp('"npm ci" failed. Fix the errors above, and try again.');
  writeFileSync(stamp, digest);
}

export function ensureBuilt() {
  ensurePackages();
  if (!run(process.execPath, [join(root, "scripts", "build.js")])) giveUp("The build failed.");
}

/** Calls one of this file's installers in another process, so that several can run in parallel. */
export async function meanwhile(installer) {
  const code = `import(${JSON.stringify(import.meta.url)}).then((it) => it.${installer.name}())`;
  const [status] = await once(spawn(process.execPath, ["--eval", code], { stdio: ["ignore", 2, 2] }), "exit");
  if (status !== 0) process.exit(1);
}

export function ensureGitAndTmux() {
  for (const program of ["git", "tmux"]) {
    if (!onPath(program))
      putOnPath(fromCondaForge(program, program, `Install ${program} with your package manager.`));
  }
}

export function ensureCodeServer() {
  return fromCondaForge("code-server", "code-server", 'code-server is needed, in ".tools/code-server".');
}

/** Installs Debian packages, but only when running as root, because they cannot be installed into `.tools`. */
function installFromDebian(...names) {
  if (names.length === 0 || process.getuid?.() !== 0 || !onPath("apt-get")) return;

  console.error(`Installing Debian's ${names.join(", ")}`);
  run("apt-get", ["update", "-qq"]);
  run("apt-get", ["install", "-qq", "--yes", "--no-install-recommends", ...names], {
    DEBIAN_FRONTEND: "noninteractive",
  });
}

function fromDebian(name, find) {
  if (!find()) installFromDebian(name);
  return (
    find() ?? giveUp(`Install ${name} with your package manager, such as "sudo apt-get install ${name}".`)
  );
}

/** Tries to install the tools for tests of unusual repositories and disks, which are skipped without them. */
export function tryGitExtras() {
  const programs = {
    "git-lfs": "git-lfs",
    "git-crypt": "git-crypt",
    "exfat-fuse": "mount.exfat-fuse",
    exfatprogs: "mkfs.exfat",
  };
  installFromDebian(...Object.keys(programs).filter((name) => !onPath(programs[name])));
  if (onPath("micromamba", "mamba", "conda"))
    fromCondaForge("git", "git>=2.56", "A recent git is needed.", "recent-git");
}

export function ensureChromium() {
  const onMac = ["/Applications/Google Chrome.app/Contents/MacOS/Google Chrome"].find(existsSync);
  // The headless shell comes first, because it draws no windows and is quicker to install.
  const names = ["chromium-headless-shell", "chromium", "google-chrome", "chromium-browser"];
  return fromDebian(names[0], () => onPath(...names) ?? onMac);
}

export function ensurePs() {
  fromDebian("procps", () => onPath("ps"));
}
