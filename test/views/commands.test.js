import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { inEditor } from "../support/editor.js";
import { call, lastSaid, say, write } from "../support/model.js";
import { writeFiles } from "../support/world.js";

describe("the palette", () => {
  let world;
  let editor;
  inEditor({}, (...given) => {
    [world, editor] = given;
  });
  beforeEach(() => editor.clearNotifications());

  async function runAgent(agent, task, place) {
    await editor.command("Pi Lanes: Run Agent");
    await editor.pick(agent);
    await editor.answer(`Task for ${agent}`, task);
    if (place) await editor.pick(place);
  }

  it("checks the set-up, with the details in the log", async () => {
    await editor.command("Pi Lanes: Doctor");
    await editor.press("are all ready", "Show Details");
    await editor.page.locator(".output-view .view-line", { hasText: /model.*scripted\/stand-in/ }).waitFor();
    await editor.screenshot("doctor");
  });

  it("runs an agent, stops it, and resumes it with one click", async () => {
    const gate = world.model.hold("Look around", say("never"), say("I looked."));
    await runAgent("scout", "Look around");
    await gate.reached;

    await editor.command("Pi Lanes: Stop");
    await editor.pick("scout › Look around");
    await editor.act(editor.row("Runs", "Look around: stopped"), "Resume");
    await editor.row("Runs", "Look around: complete").click();
    await editor.page.locator(".view-line", { hasText: "I looked." }).waitFor();
    assert.equal(await editor.notification("scout failed").count(), 0);
  });

  it("names the files of a dirty checkout, and asks whether to include them", async () => {
    writeFiles(world.root, { "draft.txt": "mine\n" });
    world.model.on("Copy it", write("copy.txt", "theirs\n"), say("Copied."));

    await runAgent("worker", "Copy it", "In a worktree");
    await editor.notification("draft.txt has uncommitted changes").waitFor();
    await editor.screenshot("dirty-checkout");
    await editor.press("draft.txt", "Include My Edits");

    await editor.row("Handoffs", "Copy it: 1 file +1 −0").waitFor();
    assert.equal(await world.git("status", "--porcelain"), "?? draft.txt");
  });

  it("asks for a script's args and for trust, and retries the script as it has been mended", async () => {
    const script = (ending) => `
      const first = await runs.run("first", { agent: "scout", task: args.topic });
      ${ending}`;
    writeFiles(world.root, {
      ".pi/settings.json": {},
      "workflows/quiz.js": script(`throw new Error("[not a link](command:workbench.action.quit)");`),
    });

    await editor.command("Pi Lanes: Run Workflow");
    await editor.pick("quiz");
    await editor.answer("quiz (1/1)", "prices");
    await editor.notification("can run code").waitFor();
    await editor.screenshot("trust");
    await editor.press("can run code", "Trust");

    const failure = editor.notification("quiz failed");
    await failure.waitFor();
    assert.equal(await failure.locator(".notification-list-item-message a").count(), 0);
    assert.equal(JSON.parse(readFileSync(join(world.agentDirectory, "trust.json")))[world.root], true);

    writeFiles(world.root, { "workflows/quiz.js": script("return first.output.toUpperCase();") });
    await editor.press("quiz failed", "Retry");
    await editor.press("quiz (complete", "Show Result");
    await editor.page.locator(".view-line", { hasText: "DID PRICES" }).waitFor();
    assert.equal(world.model.requestsFor("prices").length, 1);
  });

  it("runs a prompt template, and steers its child", async () => {
    writeFiles(world.agentDirectory, { "prompts/explain.md": "---\nsubagent: scout\n---\nExplain $1 to $2" });
    const gate = world.model.hold("Explain the basket to a team's lead", call("ls", {}), (request) =>
      say(`Heard: ${lastSaid(request)}`),
    );

    await editor.command("Pi Lanes: Run Prompt Template");
    await editor.pick("explain");
    await editor.answer("Arguments for explain", `'the basket' "a team's lead"`);
    await gate.reached;

    await editor.command("Pi Lanes: Steer");
    await editor.pick("explain");
    await editor.answer("Steer explain", "Keep it short");
    await editor.page.locator(".statusbar-item", { hasText: "Steer queued" }).waitFor();
    await editor.screenshot("steer");
    gate.open();

    await editor.press("explain (complete", "Show Result");
    await editor.page.locator(".view-line", { hasText: /Keep.it.short/ }).waitFor();
  });

  it("shows stages under their lanes, and what a failed gate printed", async () => {
    writeFiles(world.root, {
      "workflows/ship.js": `return runs.lanes(["api", "site"].map((key) => ({ key, stages: [
        { key: "build", agent: "worker", task: key, gate: key === "api" ? "echo 3 tests failed; false" : "true" },
        { key: "review", agent: "reviewer", task: "look" },
      ] })));`,
    });
    await editor.command("Pi Lanes: Run Workflow");
    await editor.pick("ship");

    await editor.notification(/ship failed. A lane is blocked: api/).waitFor();
    await editor.row("Runs", "Lane site: complete").waitFor();
    await editor.row("Runs", "Lane api: blocked").waitFor();
    await editor.row("Runs", /build: failed/).click();
    await editor.page.locator(".view-line", { hasText: /^3.tests.failed/ }).waitFor();
    await editor.screenshot("lanes");
  });

  it("schedules a workflow, refusing a bad expression as it is typed, and shows its next and last run", async () => {
    writeFiles(world.root, { "workflows/nightly.js": "return 1;" });
    await editor.command("Pi Lanes: Schedule");
    await editor.pick("nightly");
    await editor.pick("By a cron expression");
    await editor.answer("Schedule", "0 25 * * *");
    await editor.page.getByText("is not a cron expression").first().waitFor();
    await editor.answer("Schedule", "0 9 1 1 * Asia/Tokyo");

    const row = (text) =>
      editor.row("Library", new RegExp(`nightly: schedule, 0 9 1 1 . .Asia/Tokyo. ${text}`));
    await editor.act(row("next .* not run yet"), "Run Schedule Now");
    await row("next .* last .*, complete").waitFor();
    await editor.act(row("next"), "Open");
    await editor.page.locator(".view-line", { hasText: /^return.1;/ }).waitFor();
    await editor.screenshot("schedule");
    await editor.act(row("next"), "Pause Schedule");
    await row("paused").waitFor();
  });

  it("opens a lead with a role, which stands in the tree and takes a message", async () => {
    world.model.on("A message from the user", say("Message taken."));
    await editor.command("Pi Lanes: New Lead with a Role");
    await editor.pick("main integrator");
    await editor.act(editor.row("Runs", /^Lead: .*main integrator/), "Send a Message to a Lead…");
    await editor.answer("Message to", "Hold the train");
    await editor.terminalShowing(/Hold the train.*Message taken/).waitFor();
    await editor.screenshot("role");
  });
});
