// `npm start`: runs the demo's workflow on a scratch copy of the sample project, and opens VS Code on the result.
import { spawnSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { delimiter, join } from "node:path";
import { ensureBuilt, ensureGitAndTmux, ensureNode, hasDesktop, onPath, root } from "./toolchain.js";

await ensureNode();
ensureGitAndTmux();
ensureBuilt();

const { prepareDemo } = await import("../demo/prepare.ts");
const demo = await prepareDemo(join(root, "demo"));

const usesOwnModel = process.argv.includes("--my-model");
const env = {
  ...process.env,
  ...(usesOwnModel ? { PI_LANES_HOME: demo.env.PI_LANES_HOME } : demo.env),
  PATH: `${join(root, "node_modules", ".bin")}${delimiter}${process.env.PATH}`,
};

console.error(`\nThe sample project is in ${demo.project}`);
console.error(
  usesOwnModel
    ? "The model is the one in your own pi configuration, so your provider's usual prices apply.\n"
    : 'The model is a scripted stand-in; pi, its tools, git and tmux are real. To use your own: "npm start -- --my-model"\n',
);

// This process ignores Ctrl-C. The command handles it by stopping the run, and later the editor's server handles it.
process.on("SIGINT", () => {});
const command = [join(root, "dist", "cli.cjs"), "-C", demo.project, "run", demo.workflow];
const { status } = spawnSync(process.execPath, command, { env, stdio: "inherit" });

if (status !== 0) process.exit(status ?? 1);
if (process.stdin.isTTY && process.stdout.isTTY) await openEditor();

async function openEditor() {
  const hint = "Open the Pi Lanes view in the activity bar, and click a handoff.";
  const code = hasDesktop && onPath("code");

  if (code) {
    spawnSync(code, ["--new-window", `--extensionDevelopmentPath=${root}`, demo.project], {
      env,
      stdio: "inherit",
    });
    console.error(`\n${hint}`);
    return;
  }

  const { packExtension, serveEditor } = await import("./code-server.js");
  console.error("\nStarting VS Code for your browser…");
  await packExtension();

  const password = randomBytes(9).toString("base64url");
  const editor = await serveEditor({ profile: join(demo.folder, "editor"), env, password });
  console.error(
    `\n  ${editor.url}/?folder=${encodeURI(demo.project)}\n  Password: ${password}\n\n${hint} Ctrl-C stops VS Code.`,
  );
  await editor.stopped;
}
