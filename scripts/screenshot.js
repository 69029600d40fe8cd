// Makes the README's picture, in the real VS Code with the scripted model.
import { join } from "node:path";
import { ensureBuilt, ensureGitAndTmux, ensureNode, root } from "./toolchain.js";

await ensureNode();
ensureGitAndTmux();
ensureBuilt();

const { twoFeatures } = await import("../demo/model/two-features.ts");
const { Editor } = await import("../test/support/editor.js");
const { Gate } = await import("../test/support/model.js");
const { World } = await import("../test/support/world.js");
await (await import("./code-server.js")).packExtension();

const world = await World.create();
const reviewer = new Gate();
world.model.fallback = (request) =>
  request.task.startsWith("Review") ? reviewer.before(twoFeatures(request))(request) : twoFeatures(request);

const settings = {
  "comments.openView": "never",
  "diffEditor.renderSideBySide": false,
  "git.detectWorktrees": false,
};
const editor = await Editor.open(world, { settings });
const { page } = editor;

try {
  await editor.command("Pi Lanes: Run Workflow");
  await editor.pick("two-features");
  await reviewer.reached;

  const sidebar = await page.locator(".part.sidebar").boundingBox();
  await page.mouse.move(sidebar.x + sidebar.width, 300);
  await page.mouse.down();
  await page.mouse.move(560, 300, { steps: 5 });
  await page.mouse.up();

  await editor.row("Handoffs", "Format money: 3 files").click();
  await editor.comment(/cents\s\/\s100/, "Take the currency as a parameter.");
  await editor.row("Handoffs", /Format money: .*1 comment/).waitFor();
  await page.locator(".review-comment", { hasText: "Take the currency" }).first().waitFor();
  await page.mouse.move(900, 830);
  await page.screenshot({ path: join(root, "media", "review.png") });
} finally {
  await editor.close();
  await world.close({ expectQuiet: false });
}
