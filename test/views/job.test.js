import assert from "node:assert/strict";
import { twoFeatures } from "../../demo/model/two-features.ts";
import { inEditor } from "../support/editor.js";
import { Gate } from "../support/model.js";

for (const backend of ["tmux", "terminal"]) {
  describe(`the main job, from the palette, on ${backend}`, () => {
    let world;
    let editor;
    inEditor({ "piLanes.backend": backend }, (...given) => {
      [world, editor] = given;
    });

    it("follows the children live, opens a terminal, and opens a handoff's diff", async () => {
      const { page } = editor;
      const workers = new Gate();
      world.model.fallback = (request) =>
        request.step === 3 ? workers.before(twoFeatures(request))(request) : twoFeatures(request);

      await editor.command("Pi Lanes: Run Workflow");
      await page.getByText("A scout, two workers side by side").waitFor();
      await editor.screenshot(`${backend}-1-pick`);
      await editor.pick("two-features");

      await editor.row("Runs", "Map the code: complete").waitFor();
      await editor.row("Runs", "Format money: running").waitFor();
      await editor.row("Runs", "Add discounts: running").click();
      await editor.terminalShowing(/Working.*discounts-/).waitFor();
      await editor.screenshot(`${backend}-2-terminal`);

      const { host, runs } = await world.json("status");
      assert.equal(host.kind, "window");
      assert.deepEqual(new Set(runs[0].children.map((child) => child.backend)), new Set([backend]));

      workers.open();
      await editor.notification("2 handoffs to review").waitFor();
      await editor.row("Handoffs", "Format money: 3 files +14 −1").click();

      const headers = page.locator(".multiDiffEntry .header");
      for (const file of ["money.js", "receipt.js", "receipt.test.js"])
        await headers.getByText(file).first().waitFor();
      await page
        .locator(".multiDiffEntry .view-line", { hasText: "formatMoney(total(items))" })
        .first()
        .waitFor();
      await editor.screenshot(`${backend}-3-diff`);

      await editor.row("Runs", "Review both: complete").click();
      await page.locator(".view-line", { hasText: "I read 2 patches" }).waitFor();
      await editor.screenshot(`${backend}-4-result`);
      assert.equal(await world.git("status", "--porcelain"), "");
    });
  });
}
