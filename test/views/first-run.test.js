import assert from "node:assert/strict";
import { chmodSync, existsSync, globSync, mkdirSync, readFileSync, symlinkSync } from "node:fs";
import { delimiter, join } from "node:path";
import { Editor } from "../support/editor.js";
import { eachInWorld, repository, writeFiles } from "../support/world.js";

describe("a first run", () => {
  let world;
  eachInWorld((given) => {
    world = given;
  });

  /** As from a dock icon: no pi on PATH, and a shell that would take its time. It leaves a mark if anything starts it. */
  function startBare() {
    const path = world.env.PATH.split(delimiter).filter((folder) => !existsSync(join(folder, "pi")));
    writeFiles(world.home, {
      "slow-shell": '#!/bin/sh\ntouch "$HOME/shell-started"\nsleep 5\nexec sh "$@"\n',
      "tmp/.keep": "",
    });
    chmodSync(join(world.home, "slow-shell"), 0o755);
    Object.assign(world.env, {
      PATH: path.join(delimiter),
      SHELL: join(world.home, "slow-shell"),
      TMPDIR: join(world.home, "tmp"),
    });
  }

  function installPiUnderNvm() {
    const bin = join(world.home, ".nvm", "versions", "node", "v22.20.0", "bin");
    mkdirSync(bin, { recursive: true });
    symlinkSync(process.execPath, join(bin, "node"));
    symlinkSync(join(repository, "node_modules", ".bin", "pi"), join(bin, "pi"));
  }

  it("goes from Restricted Mode and no pi to an applied handoff, by the walkthrough alone", async () => {
    startBare();
    const editor = await Editor.serve(world, {
      asksTrust: true,
      settings: { "security.workspace.trust.startupPrompt": "always" },
    });
    const { page } = editor;
    const step = (title) => page.locator(".getting-started-step", { hasText: title });
    const press = async (title, name) => {
      await step(title).locator(".step-title").click();
      await step(title).getByRole("button", { name, exact: true }).click();
    };

    try {
      await editor.visit({ folder: world.root });
      await page.getByRole("button", { name: /No, I don't trust/ }).click();
      await page.locator(".statusbar-item", { hasText: "Restricted Mode" }).click();
      assert.equal(await editor.icon.count(), 0);
      await page.getByRole("button", { name: "Trust", exact: true }).click();
      await editor.icon.waitFor();
      await page
        .locator(".monaco-modal-editor-block")
        .getByRole("button", { name: /^Close/ })
        .first()
        .click();

      await editor.icon.click();
      await page.locator(".welcome-view-content").getByText("Get started").click();
      await editor.screenshot("first-1-walkthrough");
      await press("Watch a team", "Try the Demo");
      await editor
        .notification(/Cannot find pi.*Looked in: .*nvm/)
        .getByRole("button", { name: "Install pi" })
        .waitFor();

      installPiUnderNvm();
      await editor.press("Cannot find pi", "Install pi");
      await step("Install pi").locator(".complete").waitFor();

      await press("Watch a team", "Try the Demo");
      await editor.notification("scripted stand-in").waitFor();
      await editor.notification("2 handoffs to review").waitFor();
      await editor.clearNotifications();

      await editor.reload();
      await editor.row("Handoffs", "Format money").waitFor();
      await press("Review a handoff", "Review");
      await editor.pick("Format money");
      await page.locator(".multiDiffEntry .header", { hasText: "money.js" }).waitFor();
      await editor.screenshot("first-2-review");

      await press("Apply it", "Apply");
      await page.getByRole("checkbox", { name: "Toggle all checkboxes" }).click();
      await page.locator(".quick-input-widget").getByRole("button", { name: "OK" }).click();
      await editor.notification("Applied Add discounts, Format money").waitFor();
      await step("Apply it").locator(".complete").waitFor();
      await editor.screenshot("first-3-applied");
    } catch (error) {
      await editor.screenshot("failed-first-run");
      throw error;
    } finally {
      await editor.close();
    }

    const [applied] = globSync(join(world.home, "tmp", "pi-lanes-demo-*", "basket", "src", "money.js"));
    assert.match(readFileSync(applied, "utf8"), /formatMoney/);
    assert.deepEqual(world.model.requests, []);
    assert.equal(existsSync(join(world.home, "shell-started")), false);
  });
});
