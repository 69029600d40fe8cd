const assert = require("node:assert/strict");
const { execFile } = require("node:child_process");
const { join } = require("node:path");
const { promisify } = require("node:util");
const vscode = require("vscode");

const { executeCommand, getCommands } = vscode.commands;

function next(event, isWanted) {
  return new Promise((resolve) => {
    const subscription = event((value) => {
      if (!isWanted(value)) return;
      subscription.dispose();
      resolve(value);
    });
  });
}

describe("Pi Lanes", () => {
  const extension = vscode.extensions.getExtension("pi-lanes.pi-lanes");
  const root = vscode.workspace.workspaceFolders[0].uri.fsPath;
  let run;

  async function cli(...args) {
    const command = [join(extension.extensionPath, "dist", "cli.cjs"), "--json", ...args];
    return JSON.parse((await promisify(execFile)("node", command, { cwd: root })).stdout);
  }

  before(() => extension.activate());

  it("does nothing in a window that has not used it", async () => {
    assert.deepEqual(await cli("status"), { host: null, runs: [], notices: [] });
  });

  it("registers every command that it contributes", async () => {
    const registered = await getCommands();
    const contributed = extension.packageJSON.contributes.commands.map(({ command }) => command);
    assert.deepEqual(
      contributed.filter((command) => !registered.includes(command)),
      [],
    );
  });

  it("finds everything that it needs", async () => {
    const findings = await executeCommand("piLanes.doctor");
    assert.deepEqual(
      findings.map(({ name, state }) => `${name} ${state}`),
      ["pi ok", "model ok", "git ok", "tmux ok", "store ok"],
    );
  });

  it("hosts a workflow in this very process", async () => {
    const script = vscode.Uri.file(join(root, "workflows", "two-features.js"));
    run = await cli("wait", (await executeCommand("piLanes.runWorkflow", script)).id);

    assert.match(run.result, /I read 2 patches/);
    assert.deepEqual((await cli("status")).host, { pid: process.pid, kind: "window" });
  });

  it("serves a handoff's files to the diff editor, read-only", async () => {
    const opened = next(
      vscode.workspace.onDidOpenTextDocument,
      (document) => document.uri.scheme === "pi-lanes" && document.getText().includes("discountPercent"),
    );
    await executeCommand("piLanes.review", { root, run: run.id, key: "discounts" });

    const { uri } = await opened;
    assert.equal(uri.path, "/src/basket.js");
    await assert.rejects(vscode.workspace.fs.writeFile(uri, new Uint8Array()), { code: "NoPermissions" });
  });
});
