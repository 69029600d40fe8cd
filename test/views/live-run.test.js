import assert from "node:assert/strict";
import { twoFeatures } from "../../demo/model/two-features.ts";
import { inEditor } from "../support/editor.js";
import { Gate, say } from "../support/model.js";
import { eventually, kill } from "../support/processes.js";

const steps = `
  const outputs = [];
  for (const key of ["one", "two", "three"])
    outputs.push((await runs.run(args.name + "-" + key, { agent: "scout", task: args.name + " " + key })).output);
  return outputs;`;

for (const backend of ["tmux", "terminal"]) {
  describe(`a live run in VS Code, on ${backend}`, () => {
    let world;
    let editor;
    inEditor({ "piLanes.backend": backend }, async (...given) => {
      [world, editor] = given;
      await world.commit({ "workflows/steps.js": steps });
    });

    /** Starts three steps from the palette, and holds the first two at their model. */
    async function start(name) {
      const gates = ["one", "two"].map((key) => world.model.hold(`${name} ${key}`));
      await editor.command("Pi Lanes: Run Workflow");
      await editor.pick("steps");
      await editor.answer("steps (1/1)", name);
      await gates[0].reached;

      const [{ id }] = (await world.json("status")).runs;
      return { id, gates };
    }

    async function assertEachRanOnce(id, name) {
      const { result, children } = await world.json("wait", id);
      assert.deepEqual(
        result,
        ["one", "two", "three"].map((key) => `did ${name} ${key}`),
      );
      assert.deepEqual(
        children.map(({ attempt, restores }) => [attempt, ...restores]),
        [[1], [1], [1]],
      );
      assert.equal(world.model.requestsFor(name).length, 3);
    }

    it("follows the children live, opens a terminal, and opens a handoff's diff", async () => {
      const { page } = editor;
      const { fallback } = world.model;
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
      world.model.fallback = fallback;
    });

    it("goes on through Reload Window and through a killed extension host", async () => {
      const { id, gates } = await start("reload");
      const last = world.model.hold("reload three");

      await editor.reload();
      await editor.row("Runs", "reload-one: running").click();
      await editor.terminalShowing(/reload one.*Working/).waitFor();
      gates[0].open();
      await gates[1].reached;

      await Promise.all(editor.extensionHosts().map(({ pid }) => kill(pid)));
      gates[1].open();

      await editor.row("Runs", "reload-three: running").waitFor();
      last.open();
      await editor.row("Runs", "reload-three: complete").waitFor();
      await editor.screenshot(`${backend}-after-crashes`);
      await assertEachRanOnce(id, "reload");
    });

    if (backend === "tmux") {
      it("says when and why a child was restored", async () => {
        const { id, gates } = await start("crash");
        gates[1].open();
        await kill(world.pis()[0].pid);

        await editor.row("Runs", /crash-one: .*Restored at \d.*: its pi process/).waitFor();
        await editor.screenshot(`${backend}-restored`);
        gates[0].open();
        assert.equal((await world.json("wait", id)).state, "complete");
      });
    }

    if (backend === "terminal") {
      it("takes a closed terminal for a stop", async () => {
        const { id } = await start("close");
        await editor.row("Runs", "close-one: running").click();
        await editor.terminalShowing(/close one.*Working/).waitFor();
        await editor.command("Terminal: Kill the Active Terminal Instance");

        const { children } = await world.json("wait", id);
        assert.deepEqual([children[0].state, children[0].restores], ["stopped", []]);

        world.model.on("close one", say("back"));
        await editor.act(editor.row("Runs", "close-one: stopped"), "Resume");
        await editor.row("Runs", "close-one: complete").waitFor();
      });
    }

    it("is launched once and shown in both of two windows, and outlives the first", async () => {
      const first = editor.page;
      await editor.newPage();
      await editor.openWindow();
      const { id, gates } = await start("twice");
      const second = editor.page;

      editor.page = first;
      await editor.row("Runs", "twice-one: running").waitFor();
      await editor.closeWindow();

      editor.page = second;
      for (const gate of gates) gate.open();
      await editor.row("Runs", "twice-three: complete").waitFor();
      await assertEachRanOnce(id, "twice");
    });

    it(`${backend === "tmux" ? "runs to its end" : "waits for a window"} once the last has closed`, async () => {
      const { id, gates } = await start("alone");
      await editor.closeWindow();
      await eventually("the extension host is gone", () => editor.extensionHosts().length === 0);
      for (const gate of gates) gate.open();

      if (backend === "terminal") {
        const { children } = await world.until(id, ({ state }) => state === "paused");
        assert.match(children.at(-1).pause.message, /needs an integrated terminal/);
        await editor.newPage();
        await editor.openWindow();
      }

      const { children } = await world.until(id, ({ state }) => state === "complete");
      assert.equal(children.length, 3);
      for (const key of ["two", "three"]) assert.equal(world.model.requestsFor(`alone ${key}`).length, 1);
    });
  });
}
