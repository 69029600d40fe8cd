import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { providerConfig } from "../../demo/model/server.ts";
import { inEditor } from "../support/editor.js";
import { call, Gate, rateLimit, say, write } from "../support/model.js";
import { repository } from "../support/world.js";

const [, example] = /^```js\n(.*?)^```/ms.exec(readFileSync(join(repository, "README.md"), "utf8"));

/** Each reply costs just over $3. It depends only on what the session holds, so a repeated step would show. */
function reply({ task, messages }) {
  const done = messages.filter(({ role }) => role === "tool").length;
  const topic = /tests for (\w+)/.exec(task)?.[1];
  const steps = topic
    ? [
        write(`${topic}.test.js`, `// Tests of ${topic}.\n`),
        write(`${topic}.md`, `How to test ${topic}.\n`),
        say(`Tested ${topic}.`),
      ]
    : [call("ls", {}), say("Billing is in src/.")];
  return { ...steps[done], tokens: 1_000_000 };
}

describe("a bad day in VS Code", () => {
  let world;
  let editor;
  inEditor({}, async (...given) => {
    [world, editor] = given;
    world.configureModel({ models: [{ ...providerConfig("").models[0], contextWindow: 1e9 }] });
    world.model.fallback = reply;
    await world.commit({ "workflows/billing.js": example });
  });

  async function startFromPalette() {
    await editor.command("Pi Lanes: Run Workflow");
    await editor.pick("billing");
  }

  /** What the newest run leaves once it has ended. */
  async function outcome() {
    const [{ id }] = (await world.json("status")).runs;
    const { state, result, children } = await world.json("wait", id);
    const handoffs = children.flatMap(({ key, handoff }) =>
      handoff ? [[key, handoff.state, handoff.objection, readFileSync(handoff.patchPath, "utf8")]] : [],
    );
    return { state, result, keys: children.map(({ key }) => key), handoffs };
  }

  it("ends the README's example as on a good day, after a rate limit, a Stop and a spending limit", async function () {
    this.timeout(360_000);
    await startFromPalette();
    await editor.notification("2 handoffs to review").waitFor();
    const undisturbed = await outcome();
    const requests = world.model.requests.splice(0).length;
    assert.deepEqual([undisturbed.state, undisturbed.handoffs.length, requests], ["complete", 2, 8]);
    await world.json("discard", (await world.json("status")).runs[0].id);
    await editor.clearNotifications();

    // The scout has taken one step when the provider starts to refuse everything for a minute.
    let outage;
    const refusing = Promise.withResolvers();
    world.configure({ lanes: { maxCostUsd: 17 } });
    world.model.on(
      "Map the billing code",
      (request) => {
        const endsAt = Date.now() + 60_000;
        outage = world.model.startOutage(() => (Date.now() < endsAt ? rateLimit(60) : undefined));
        refusing.resolve(outage.reached);
        return reply(request);
      },
      reply,
    );
    const cutOff = new Gate();
    world.model.on("Add tests for refunds", reply, cutOff.before(say("This reply is never read.")), reply);
    await startFromPalette();
    await refusing.promise;

    await editor.row("Runs", /scout: .*waiting for .* until \d/).waitFor();
    await editor.command("Pi Lanes: Show Board");
    await editor.board
      .getByText(/waiting for .* until \d/)
      .first()
      .waitFor();
    await editor.screenshot("bad-day-1-rate-limit");

    // One worker is stopped in its second request. The other finishes, and the script ends without the first.
    await cutOff.reached;
    assert.equal(world.model.refused.length, 1);
    await editor.act(editor.row("Runs", /refunds: running/), "Stop");
    await editor.row("Runs", /refunds: stopped/).waitFor();
    await editor
      .notification(/1 child stopped: refunds.*2 handoffs to review \(1 not ready to apply\)/)
      .waitFor();
    await editor.screenshot("bad-day-2-stopped");
    await editor.clearNotifications();

    // Six requests have been answered, which is past the limit of $17.
    await editor.act(editor.row("Runs", /refunds: stopped/), "Resume");
    await editor.answer("Raise the Spending Limit", "20");
    await editor.notification("reached its spending limit").waitFor();
    await editor.screenshot("bad-day-3-limit");
    await editor.press("reached its spending limit", "Raise Limit…");
    await editor.answer("Raise the Spending Limit", "40");

    await editor.notification("2 handoffs to review").waitFor();
    await editor.screenshot("bad-day-4-end");
    assert.deepEqual(await outcome(), undisturbed);
    assert.equal(world.model.requests.length, requests + 1);
    assert.equal((await world.json("status")).runs.length, 2);
  });
});
