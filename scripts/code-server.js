// Packs the extension, and serves VS Code with it in a separate profile.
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

/** Starts code-server on loopback. Without a password, anyone on this machine can connect, so only tests omit it. */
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

  // The password goes in a file, because every terminal and child would inherit an environment variable.
  const config = password ? { auth: "password", password } : { auth: "none" };
  writeFileSync(join(profile, "config.yaml"), JSON.stringify(config), { mode: 0o600 });

  // code-server uses the first node on PATH, so the Node that was installed with it must come first.
  const path = `${dirname(program)}${delimiter}${env.PATH}`;
  // With VSCODE_CLI, which the `code` command also sets, VS Code keeps our PATH and does not ask a login shell.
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
