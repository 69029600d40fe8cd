import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { inEditor } from "../support/editor.js";
import { bash, Gate, say } from "../support/model.js";
import { eventually } from "../support/processes.js";
import { repository, writeFiles } from "../support/world.js";

const rewrite = (file, from, to) => `sed 's/${from}/${to}/' ${file} > new; mv new ${file}`;
const basket = "src/basket.js";

// One afternoon's work, in order: each test goes on from the one before.
describe("reviewing two writers", () => {
  let world;
  let editor;
  const atWork = new Gate();

  inEditor({}, async (...given) => {
    [world, editor] = given;
    await world.commit({
      "workflows/pair.js": `await runs.all(["Euros", "Rounding"].map((key) => ({ key, agent: "worker", task: key, worktree: true })));`,
    });
    writeFiles(world.home, { "logo.png": readFileSync(join(repository, "media", "icon.png")) });

    world.model.on(
      "Euros",
      bash(
        `${rewrite(basket, "in cents", "in euro cents")}; cp ~/logo.png .; mv README.md ABOUT.md; rm src/receipt.js`,
      ),
      say("done"),
      bash(rewrite(basket, "euro cents", "cents of a euro")),
      say("reworded"),
    );
    world.model.on(
      "Rounding",
      bash(rewrite(basket, "in cents", "in whole cents")),
      atWork.before(say("done")),
      bash(
        `grep -v -e '^[<=>]' -e 'whole' ${basket} > old; mv old ${basket}; ${rewrite(basket, "in cents", "in whole cents")}`,
      ),
      say("resolved"),
    );
  });

  const line = (text) => editor.reviewLine(text);
  const tab = (text) => editor.page.locator(".tab.active", { hasText: text });

  it("shows the changes of a child that is still at work, and which handoffs overlap", async () => {
    await editor.command("Pi Lanes: Run Workflow");
    await editor.pick("pair");
    await atWork.reached;

    await editor.row("Handoffs", "Rounding: in progress").click();
    await line("whole cents").waitFor();
    atWork.open();
    await editor.row("Handoffs", /Rounding: .*overlaps Euros/).waitFor();
    await editor.notification("2 handoffs to review").waitFor();
    await editor.clearNotifications();
  });

  it("shows renamed, deleted and binary files, an image as an image, and one handoff against the other", async () => {
    await editor.act(editor.row("Handoffs", "Euros: 4 files"), "Review");
    await line(/Binary,\s[\d,]+\sbytes/).waitFor();
    for (const name of ["ABOUT.md", "receipt.js"])
      await editor.page.locator(".multiDiffEntry .header", { hasText: name }).waitFor();
    await editor.screenshot("review-1-kinds");

    await editor.row("Handoffs", "Euros: 4 files").locator(".monaco-tl-twistie").click();
    await editor.row("Handoffs", "logo.png: added").click();
    await editor.page.locator(".statusbar-item", { hasText: "128x128" }).waitFor();
    await editor.screenshot("review-2-image");

    await editor.command("Pi Lanes: Compare Handoffs");
    await editor.pick("Euros");
    await editor.page.getByPlaceholder("Compare Euros with which?").waitFor();
    await editor.pick("Rounding");
    await tab("Euros ↔ Rounding").waitFor();
  });

  it("keeps a comment through a reload, sends it to the child, and shows what changed since", async () => {
    const { page } = editor;
    await editor.act(editor.row("Handoffs", "Euros: 4 files"), "Review");
    await editor.comment(/euro\scents/, "Say it in plain words.");
    await editor.row("Handoffs", /Euros: .*1 comment to send/).waitFor();

    await editor.reload();
    await editor.act(editor.row("Handoffs", /Euros: .*1 comment to send/), "Review");
    await page.locator(".review-comment", { hasText: "Say it in plain words." }).first().waitFor();
    await editor.screenshot("review-3-comment");
    await page.locator(".editor-actions").getByRole("button", { name: "Send Comments" }).click();

    await editor.press("Euros has revised its handoff", "Show What Changed");
    await tab("since your review (1 file)").waitFor();
    await line("cents of a euro").waitFor();
    await editor.screenshot("review-4-revision");
    assert.match(
      world.model.requestsFor("Euros").at(-2).messages.at(-1).text,
      /## src\/basket\.js:1\n\n> \/\*\* Prices are in euro cents\. \*\/\n\nSay it in plain words\./,
    );
  });

  it("saves an unsaved editor on request, and sends a conflict back to its child", async () => {
    const { page } = editor;
    await editor.openFile("basket.js");
    await page.keyboard.press("ControlOrMeta+End");
    await page.keyboard.insertText("// mine");

    await editor.act(editor.row("Handoffs", "Euros: 4 files"), "Apply");
    await page.getByRole("button", { name: "Save and Apply" }).click();
    await editor.notification(/Applied Euros: 5 files changed in .*basket \(main\)/).waitFor();
    assert.match(world.read(basket), /cents of a euro.*\/\/ mine/s);

    // It was last looked at while its child was still running.
    await editor.act(editor.row("Handoffs", "Rounding: 1 file"), "Apply");
    await page.getByRole("button", { name: "Continue Without Review" }).click();
    await editor.notification("Rounding conflicts with the checkout").waitFor();
    await editor.screenshot("review-5-conflict");
    await editor.press("Rounding conflicts", "Send to Child");
    await editor.notification("Rounding has revised its handoff").waitFor();
  });

  it("applies both through the train, shows a check's output, and undoes it", async () => {
    const { page } = editor;
    await editor.clearNotifications();
    await editor.command("Pi Lanes: Undo Apply");
    await editor.notification("Undid the apply of Euros").waitFor();
    const before = [world.read(basket), await world.git("status", "--porcelain")];

    await editor.command("Pi Lanes: Apply with Check");
    await page.getByRole("checkbox", { name: "Toggle all checkboxes" }).click();
    await page.locator(".quick-input-widget").getByRole("button", { name: "OK" }).click();
    await editor.answer("Apply with Check", "node --test");
    await page.getByRole("button", { name: "Continue Without Review" }).click();

    await editor.row("Handoffs", "Merge train: 2/2 applied").waitFor();
    assert.match(world.read(basket), /in whole cents of a euro/);
    await editor.row("Handoffs", "Rounding: passed").click();
    await page.locator(".view-line", { hasText: "adds up the items" }).first().waitFor();
    await editor.screenshot("review-6-train");

    await editor.press("Applied Euros, Rounding", "Undo");
    await editor.row("Handoffs", "Euros: 4 files").waitFor();
    assert.deepEqual([world.read(basket), await world.git("status", "--porcelain")], before);
  });

  it("asks before it applies a handoff that has changed since its review", async () => {
    const { page } = editor;
    await editor.clearNotifications();
    const { run, key } = (await world.json("handoffs")).find((each) => each.files.length > 1);
    const client = world.client();
    const { path } = await client.call("handoff.worktree", { run, key, env: world.env });
    client.close();
    writeFiles(path, { "AFTER.md": "Edited after the review.\n" });
    await world.cli("diff", run, key);

    await editor.act(editor.row("Handoffs", "Euros: 5 files"), "Apply");
    await page.getByText("Euros has changed since you reviewed it.").waitFor();
    await editor.screenshot("review-7-changed");
    await page.locator(".monaco-dialog-box").getByRole("button", { name: "Review", exact: true }).click();
    await line(/Edited\safter\sthe\sreview/).waitFor();
  });

  it("makes a branch of a handoff, discards it and brings it back", async () => {
    await editor.clearNotifications();
    await editor.command("Pi Lanes: Create Branch");
    await editor.pick("Euros");
    await editor.answer("Create Branch", "euros");
    await editor.press("The branch euros now holds", "Discard the Handoff");
    await editor.row("Handoffs", "Euros: ").waitFor({ state: "detached" });
    assert.match(await world.git("show", `euros:${basket}`), /cents of a euro/);

    await editor.press("Discarded Euros", "Bring Back");
    await editor.row("Handoffs", "Euros: 5 files").waitFor();
    await editor.command("Pi Lanes: Clean Up");
    await editor.notification("Removed 0 worktrees").waitFor();
    await eventually("no child is left", () => world.pis().length === 0);
  });
});
