// Takes the README's screenshots, in the real VS Code with the scripted model. Screenshots of the other states, themes
// and widths are saved in .tools/screenshots/gallery, for visual checks.
import { copyFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { ensureBuilt, ensureGitAndTmux, ensureNode, root, tools } from "./toolchain.js";

await ensureNode();
ensureGitAndTmux();
ensureBuilt();

const { twoFeatures } = await import("../demo/model/two-features.ts");
const { Editor, themes } = await import("../test/support/editor.js");
const { ask } = await import("../test/support/lead.js");
const { call, Gate, handIn, say } = await import("../test/support/model.js");
const { kill } = await import("../test/support/processes.js");
const { World } = await import("../test/support/world.js");
await (await import("./code-server.js")).packExtension();

const script = `// Three features, each built in a worktree and then reviewed.
const tasks = {
  discounts: "Let total() take a percentage discount, with a test.",
  money: "Show the receipt's total in dollars and cents, with a test.",
  refunds: "Add refunds to the basket.",
};
const outputSchema = { type: "object", properties: { verdict: { enum: ["ok", "blocked"] } } };

await runs.run("map", { agent: "scout", label: "Map the code", task: "Map this project." });
return runs.lanes(Object.entries(tasks).map(([key, task]) => ({ key, stages: [
  { key: "build", agent: "worker", task, worktree: true, gate: "node --test" },
  { key: "review", agent: "reviewer", task: "Check " + key, outputSchema },
] })));`;

const world = await World.create();
await world.commit({ "workflows/checkout.js": script });

const [asking, lastReview] = [new Gate(), new Gate()];
const slowly = (reply) => () => sleep(1500, reply);
const interview = {
  questions: [
    {
      question: "When part of a discounted basket comes back, refund",
      options: ["what was paid", "the list price"],
    },
  ],
};
world.model.fallback = (request) => sleep(900, twoFeatures(request));
world.model.on("Check discounts", slowly(call("show_diff", {})), slowly(handIn({ verdict: "ok" })));
world.model.on(
  "Check money",
  slowly(call("show_diff", {})),
  lastReview.before({ status: 401, error: "The API key has expired" }),
);
world.model.on(
  "Add refunds",
  slowly({
    ...call("read", { path: "src/basket.js" }),
    text: "I will start from how `total()` adds up a basket.",
  }),
  slowly(call("bash", { command: "git grep -n price" })),
  asking.before({
    ...ask("Refunds meet discounts in one place.", { reason: "interview_request", interview }),
    text: "Prices are **whole cents**, and nothing records what an item sold for.",
  }),
  say("Refunds are in."),
);

const settings = {
  "comments.openView": "never",
  "diffEditor.renderSideBySide": false,
  "git.detectWorktrees": false,
  "remote.autoForwardPorts": false,
};
const editor = await Editor.open(world, { settings });
const { page } = editor;

async function shoot(name) {
  await editor.clearNotifications();
  await page.mouse.move(900, 850);
  await sleep(600);
  await editor.screenshot(join("gallery", name));
}

/** Takes a screenshot in each theme, and one more with the editor 400 px wide. */
async function shootAll(state) {
  for (const [name, theme] of Object.entries(themes)) {
    await editor.setTheme(...theme);
    await shoot(`${state}-${name}`);
  }
  if (state !== "empty") await editor.command("View: Toggle Primary Side Bar Visibility");
  await page.setViewportSize({ width: 448, height: 860 });
  await shoot(`${state}-narrow`);
  await page.setViewportSize({ width: 1400, height: 860 });
  await editor.command("Pi Lanes: Focus on Runs View");
}

async function widenSidebar() {
  const sidebar = await page.locator(".part.sidebar").boundingBox();
  await page.mouse.move(sidebar.x + sidebar.width, 300);
  await page.mouse.down();
  await page.mouse.move(470, 300, { steps: 5 });
  await page.mouse.up();
}

const stage = (name) => editor.board.getByRole("option", { name });

try {
  await editor.icon.click();
  await shootAll("empty");
  await widenSidebar();

  await editor.command("Pi Lanes: Run Workflow");
  await editor.pick("checkout");
  await editor.row("Runs", "Lane money: running").waitFor();
  await editor.command("Pi Lanes: Show Board");
  const [{ id }] = (await world.json("status")).runs;
  await kill((await world.untilChild(id, "discounts.build", ({ usage }) => usage.tokens > 0)).pid);

  await asking.reached;
  await stage(/^build/)
    .last()
    .click();
  asking.open();
  await lastReview.reached;
  await stage(/^review ok/).waitFor();
  await shoot("board");
  await shootAll("asking");

  await stage(/^review running/).click();
  await shootAll("busy");
  lastReview.open();
  await stage(/^review failed/).waitFor();
  await shootAll("failed");

  await editor.row("Handoffs", "money: 3 files").click();
  await editor.comment(/cents\s\/\s100/, "Take the currency as a parameter.");
  await page.locator(".review-comment", { hasText: "Take the currency" }).first().waitFor();
  await shoot("review");

  for (const name of ["board.png", "review.png"])
    copyFileSync(join(tools, "screenshots", "gallery", name), join(root, "media", name));
} finally {
  await editor.close();
  await world.close({ expectQuiet: false });
}
