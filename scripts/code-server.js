// Packs the extension, and serves VS Code with it in a profile of its own.
import { mkdirSync, writeFileSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { createInterface } from "node:readline";
import { execa } from "execa";
import { ensureCodeServer, root } from "./toolchain.js";

export const vsix = join(root, "pi-lanes.vsix");

export async function packExtension() {
  const flags = ["--no-dependencies", "--allow-missing-repository", "--no-rewrite-relative-links"];
  await execa({ cwd: root, preferLocal: true })("vsce", ["package", ...flags, "--out", vsix]);
}

const quietSettings = {
  "workbench.startupEditor": "none",
  "workbench.secondarySideBar.defaultVisibility": "hidden",
  "chat.disableAIFeatures": true,
};

/** Listens on loopback only. Without a password anyone on this machine can connect, which is for tests. */
export async function serveEditor({
  profile,
  env,
  password,
  settings = {},
  install = true,
  asksTrust = false,
}) {
  const program = ensureCodeServer();
  const folders = ["--user-data-dir", join(profile, "data"), "--extensions-dir", join(profile, "extensions")];
  const common = [...folders, "--config", join(profile, "config.yaml")];

  mkdirSync(join(profile, "data", "User"), { recursive: true });
  writeFileSync(
    join(profile, "data", "User", "settings.json"),
    JSON.stringify({ ...quietSettings, ...settings }),
  );

  // In a file, since the environment would pass the password on to every terminal and child.
  const config = password ? { auth: "password", password } : { auth: "none" };
  writeFileSync(join(profile, "config.yaml"), JSON.stringify(config), { mode: 0o600 });

  // code-server runs on the first node on PATH, and brings the one that it was built for.
  const path = `${dirname(program)}${delimiter}${env.PATH}`;
  // As under the `code` command, VS Code then keeps our PATH instead of asking a login shell for one.
  const options = {
    env: { ...env, PATH: path, VSCODE_CLI: "1", PORT: undefined, EXTENSIONS_GALLERY: "{}" },
    extendEnv: false,
    stdin: "ignore",
  };
  if (install) await execa(program, [...common, "--install-extension", vsix], options);

  const off = [
    "telemetry",
    "update-check",
    "getting-started-override",
    "proxy",
    ...(asksTrust ? [] : ["workspace-trust"]),
  ];
  const flags = [
    ...common,
    "--bind-addr",
    "127.0.0.1:0",
    "--ignore-last-opened",
    ...off.map((name) => `--disable-${name}`),
  ];
  const server = execa(program, flags, { ...options, reject: false });

  const url = await new Promise((resolve, reject) => {
    createInterface(server.stdout).on("line", (line) => {
      const found = /listening on (http:\/\/127\.0\.0\.1:\d+)/.exec(line);
      if (found) resolve(found[1]);
    });
    server.then(({ stderr }) => reject(new Error(`code-server did not start: ${stderr}`)));
  });
  return { url, stopped: server, stop: () => server.kill() };
}
