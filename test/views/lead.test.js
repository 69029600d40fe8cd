import assert from "node:assert/strict";
import { Editor } from "../support/editor.js";
import { ask, lettersToLeads, subagent } from "../support/lead.js";
import { lastSaid, say } from "../support/model.js";
import { eachInWorld } from "../support/world.js";

describe("a lead in VS Code", () => {
  let world;
  eachInWorld((given) => {
    world = given;
  });

  it("gets its result once, when everything was killed on a question and the person answers afterwards", async () => {
    const interview = {
      questions: [{ question: "Which $(bug) store?", options: ["SQLite", "Files"] }, "Its name?"],
    };
    const message = "Two details, [please](command:workbench.action.quit)";
    world.model.on("Add saving", ask(message, { reason: "interview_request", interview }), (request) =>
      say(`built with ${lastSaid(request).match(/Files|basket\.db/g)}`),
    );
    world.model.on(
      "save the basket",
      subagent({
        workflowScript: `const { output } = await runs.run("build", { agent: "worker", task: "Add saving" });
          return (await runs.run("check", { agent: "reviewer", task: "review what was " + output })).output;`,
      }),
      (request) => say(/did review.*/.exec(lastSaid(request)) ? "All is done." : "Noted."),
    );

    let editor = await Editor.open(world);
    try {
      await editor.command("Pi Lanes: New Lead");
      await editor.terminalShowing(/stand-in/).waitFor();
      await editor.page.keyboard.type("save the basket\n");
      await editor.terminalShowing(/\? build asks: Two details/).waitFor();
      await editor.row("Runs", "Lead: save the basket").waitFor();
      await editor.screenshot("lead-1-question");

      await world.killEverything();
      await editor.close();
      editor = await Editor.open(world, { install: false });

      const notification = editor.notification("build asks: Two details");
      await notification.waitFor();
      assert.equal(await notification.locator(".notification-list-item-message a").count(), 0);
      await editor.command("Pi Lanes: Focus on Runs View");
      await editor.act(editor.row("Runs", "Lead: save the basket"), "Open Lead");
      await editor.terminalShowing(/\? build asks: Two details/).waitFor();

      await editor.row("Runs", /^Question: Two details/).click();
      await editor.page.getByPlaceholder(/Which .*store/).waitFor();
      await editor.screenshot("lead-2-form");
      await editor.pick("Files");
      await editor.answer("(2/2)", "basket.db");

      await editor.terminalShowing(/All is done/).waitFor();
      await editor.act(editor.row("Runs", "Lead: save the basket"), "Open Lead");
      await editor.screenshot("lead-3-result");
      assert.equal(
        world.processes().filter(({ command, owner }) => !owner && /^pi\b/.test(command)).length,
        1,
      );
    } catch (error) {
      await editor.screenshot("failed-lead");
      throw error;
    } finally {
      await editor.close();
    }

    const results = lettersToLeads(world).filter((text) =>
      text.includes("did review what was built with Files,basket.db"),
    );
    assert.equal(results.length, 1);
    assert.equal(lettersToLeads(world).filter((text) => text.includes("waits for an answer")).length, 1);
    assert.equal(world.model.requestsFor("Add saving").length, 2);
  });
});
