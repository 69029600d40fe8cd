// Measures the editor against its performance targets, in code-server through Chromium.
import { appendFileSync, existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { packExtension } from "../scripts/code-server.js";
import { Editor } from "../test/support/editor.js";
import { call, say } from "../test/support/model.js";
import { eventually } from "../test/support/processes.js";
import { World } from "../test/support/world.js";
import { median } from "./support/figures.js";
import { addPastRuns } from "./support/history.js";

const changes = 15;
const activations = 7;
const streamsForMs = 20_000;

const rows = [];

function report(what, values, target) {
  const [middle, most] = [median(values), Math.max(...values)].map(Math.round);
  rows.push({
    what,
    "median ms": middle,
    "most ms": most,
    target,
    verdict: most <= target ? "met" : "MISSED",
  });
}

/** Returns the activation time that VS Code reports, which covers loading the code and running `activate`. */
async function activationMs(editor) {
  await editor.command("Developer: Show Running Extensions");
  const row = editor.page.locator(".runtime-extensions-editor .extension", { hasText: "Pi Lanes" });
  const ms = Number(/(\d+)ms/.exec(await row.locator(".activation-time").innerText())[1]);
  await editor.command("View: Close All Editors");
  return ms;
}

/** Runs in a page, and records when each child is first drawn as complete. */
function watchForCompletions(body, selector) {
  window.drawnAt = {};
  const look = () => {
    for (const row of body.querySelectorAll(selector)) {
      const [, key] = /^(step-\d+):? ?complete/.exec(row.getAttribute("aria-label") ?? row.textContent) ?? [];
      if (key) window.drawnAt[key] ??= Date.now();
    }
  };
  new MutationObserver(look).observe(body, {
    subtree: true,
    childList: true,
    attributes: true,
    characterData: true,
  });
}

async function measureChanges(world, editor) {
  const first = world.model.hold("step-0");
  world.model.fallback = () => sleep(500, say("done"));
  const id = await world.start(
    `for (let n = 0; n < ${changes}; n++) await runs.run("step-" + n, { agent: "scout", task: "step-" + n });`,
  );
  await editor.command("Pi Lanes: Show Board");
  await editor.board.getByRole("option").waitFor();

  const places = {
    tree: [editor.page.locator("body"), ".sidebar .monaco-list-row"],
    board: [editor.board.locator("body"), "[role=option]"],
  };
  for (const [body, selector] of Object.values(places)) await body.evaluate(watchForCompletions, selector);
  await sleep(2000);
  first.open();
  const { children } = await world.json("wait", id);
  await sleep(1000);

  for (const [name, [body]] of Object.entries(places)) {
    const drawnAt = await body.evaluate(() => window.drawnAt);
    report(
      `A change of state, in the ${name}`,
      children.map(({ key, endedAt }) => drawnAt[key] - endedAt),
      200,
    );
  }
  return children;
}

async function measureTranscript(editor, children) {
  const message = {
    role: "assistant",
    content: [{ type: "text", text: "Some **words** of an answer. ".repeat(70) }],
  };
  const line = `${JSON.stringify({ type: "message", message })}\n`;
  const times = [];

  for (const { key, sessionFile } of children.slice(1, 6)) {
    const last = JSON.stringify({
      type: "message",
      message: { role: "user", content: `The end of ${key}.` },
    });
    appendFileSync(sessionFile, `${line.repeat(Math.ceil((50 * 2 ** 20) / line.length))}${last}\n`);

    const started = performance.now();
    await editor.board
      .getByRole("option", { name: `${key} ` })
      .first()
      .click();
    await editor.board.getByText(`The end of ${key}.`).waitFor();
    times.push(performance.now() - started);
  }
  report("Opening a transcript of 50 MB", times, 1000);
}

async function measureStalls(world, editor) {
  let endsAt = Infinity;
  const started = new Set();
  world.model.fallback = ({ task }) => {
    if (started.add(task).size === 32) endsAt = Math.min(endsAt, Date.now() + streamsForMs);
    return sleep(
      started.size < 32 ? 5000 : 1000,
      Date.now() > endsAt ? say("done") : { ...call("ls", {}), text: "Looking. ".repeat(50) },
    );
  };

  await editor.command("View: Close All Editors");
  await editor.command("Probe: Start");
  const script =
    'await runs.all(Array.from({ length: 32 }, (_, n) => ({ key: "wide-" + n, agent: "scout", task: "wide-" + n })));';
  const id = await world.start(script, "--concurrency", "32");
  await editor.command("Pi Lanes: Show Board");
  await world.json("wait", id);
  await editor.command("Probe: Stop");

  const file = join(world.home, "probe.json");
  await eventually("the probe has reported", () => existsSync(file));
  const { stallMs, busyMs } = JSON.parse(readFileSync(file, "utf8"));
  report("The longest stall, with 32 children running", [stallMs], 50);
  report("The most of any stall that was spent computing", [busyMs], 50);
}

await packExtension();
const world = await World.create();
addPastRuns(world.store, 1000);
const editor = await Editor.serve(world);

try {
  const probe = `vscode-remote://${new URL(editor.server.url).host}${join(import.meta.dirname, "support", "probe")}`;
  const times = [];
  for (let round = 0; round < activations; round++) {
    await editor.visit({
      folder: world.root,
      payload: JSON.stringify([["extensionDevelopmentPath", probe]]),
    });
    await editor.icon.waitFor();
    await sleep(5000);
    times.push(await activationMs(editor));
  }
  report("Activation", times, 100);

  await editor.command("Pi Lanes: Focus on Runs View");
  await editor.page.setViewportSize({ width: 1400, height: 1400 });
  await measureTranscript(editor, await measureChanges(world, editor));
  await measureStalls(world, editor);
} finally {
  console.table(rows);
  await editor.close();
  await world.close({ expectQuiet: false });
}
