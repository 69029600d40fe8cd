import assert from "node:assert/strict";
import { rmSync } from "node:fs";
import { leadSessions, lettersToLeads, onRun, openLead, printLead, subagent } from "../support/lead.js";
import { bash, Gate, handIn, lastSaid, say } from "../support/model.js";
import { eventually } from "../support/processes.js";
import { eachInWorld, headless, writeFiles } from "../support/world.js";

describe("an interactive lead", () => {
  let world;
  eachInWorld((given) => {
    world = given;
  }, headless);

  const scout = (task, more) => ({ agent: "scout", task, ...more });
  const acknowledge = (request) => say(`Heard: ${/did \w+/.exec(lastSaid(request))}`);
  const results = () => lettersToLeads(world).map((text) => /did \w+/.exec(text)?.[0] ?? text);
  const runOf = async (task) =>
    (await world.json("status")).runs.find(({ children }) => children[0]?.label === task);
  const untilNoLead = () =>
    eventually(
      "the lead is gone",
      () =>
        !world
          .processes()
          .some(({ command, owner, warmProcess }) => !owner && !warmProcess && /^pi\b/.test(command)),
    );
  const ended = async (task) => world.json("wait", (await runOf(task)).id);

  it("is told once of a run that the user resumes, whether it is open or closed at the time", async () => {
    const chain = (task) =>
      `await runs.run("a", { agent: "scout", task: "${task}" }); return (await runs.run("b", { agent: "scout", task: "after_${task}" })).output;`;
    const gates = ["open", "closed"].map((task) => world.model.hold(task, say("never"), say("fine")));
    world.model.on(
      "go",
      {
        calls: ["open", "closed"].map((task) => ({
          name: "subagent",
          args: { workflowScript: chain(task) },
        })),
      },
      acknowledge,
    );
    const lead = await openLead(world, "go");
    await Promise.all(gates.map(({ reached }) => reached));

    const runs = await Promise.all(
      (await world.json("status")).runs.map(({ id }) => world.json("status", id)),
    );
    const [open, closed] = ["open", "closed"].map(
      (task) => runs.find(({ children }) => children[0].task === task).id,
    );
    for (const id of [open, closed]) await world.json("stop", id, "a");
    await eventually("the lead has heard of both failures", () => lettersToLeads(world).length === 2);

    await world.json("resume", open, "a");
    await lead.shows(/Heard: did after_open/);
    await lead.close();
    await untilNoLead();

    await world.json("resume", closed, "a");
    await world.json("wait", closed);
    const reopened = await openLead(world, "--continue");
    await reopened.shows(/Heard: did after_closed/);
    assert.deepEqual(results().slice(2), ["did after_open", "did after_closed"]);
    await reopened.close();
  });

  it("is woken once by each result: when idle, busy, reloaded, and closed in between", async () => {
    const tasks = ["idle", "busy", "reloaded", "closed"];
    const gates = Object.fromEntries(tasks.map((task) => [task, world.model.hold(task)]));
    const busy = new Gate();
    world.model.on(
      "go",
      { calls: tasks.map((task) => ({ name: "subagent", args: scout(task) })) },
      say("Started them."),
      acknowledge,
      busy.before(bash("true")),
      acknowledge,
    );

    const lead = await openLead(world, "go");
    await Promise.all(Object.values(gates).map(({ reached }) => reached));
    await lead.shows(
      /Started them\..*● \w{12} {2}scout.*\n.*└─ ● (idle|busy|reloaded|closed) {2}main · scout/s,
    );
    gates.idle.open();
    await lead.shows(/Heard: did idle/);

    await lead.enter("something else");
    await busy.reached;
    gates.busy.open();
    await ended("busy");
    busy.open();
    await lead.shows(/Heard: did busy/);

    await lead.enter("/reload");
    await lead.shows(/Reloaded/);
    gates.reloaded.open();
    await lead.shows(/Heard: did reloaded/);

    await lead.close();
    gates.closed.open();
    await ended("closed");
    await printLead(world, "--fork", (await runOf("closed")).lead.sessionFile, "unrelated");
    assert.doesNotMatch(JSON.stringify(world.model.requests.at(-1)), /did closed/);
    rmSync(leadSessions(world).at(-1));

    const again = await openLead(world, "--session", (await runOf("closed")).lead.sessionFile);
    await again.shows(/Heard: did closed/);
    await eventually("the lead lets its host go", () => world.hosts().length === 0);
    await again.close();
    assert.deepEqual(
      results(),
      tasks.map((task) => `did ${task}`),
    );
  });

  it("answers a result that it died or was hung up on, without being shown it again", async () => {
    const [reading, rereading] = [new Gate(), new Gate()];
    const child = world.model.hold("look");
    world.model.on(
      "go",
      subagent(scout("look")),
      say("Started."),
      reading.before(say("never")),
      rereading.before(say("never")),
      say("Answered at last."),
    );

    await (await openLead(world, "go")).shows(/Started\./);
    child.open();
    await reading.reached;
    await world.killEverything();

    const hungUp = await openLead(world, "--continue");
    await rereading.reached;
    await hungUp.close();
    await untilNoLead();

    const lead = await openLead(world, "--continue");
    await lead.shows(/Answered at last/);
    await lead.close();
    assert.deepEqual(results(), [
      "did look",
      ...Array(2).fill("pi ended before you had answered the message above. Answer it now."),
    ]);
  });

  it("shows a live card while it blocks, and stops the run on Esc but not on /compact or a hang-up", async () => {
    const gates = ["first", "second"].map((task) => world.model.hold(task));
    world.model.on("go", subagent(scout("first", { async: false })));

    const lead = await openLead(world, "go");
    await gates[0].reached;
    await lead.shows(/(└─ ● first {2}main · scout.*){2}/s);
    await lead.type("Escape");
    await lead.shows(/\(scout\): stopped/);
    assert.equal(world.model.requestsFor("go").length, 1);

    world.model.on("go", subagent(scout("second", { async: false })), acknowledge);
    await lead.enter("again");
    await gates[1].reached;
    await lead.enter("/compact");
    await lead.shows(/was aborted.*was aborted.*compact/is);
    world.model.on("go", onRun("wait"), acknowledge);
    await lead.enter("wait");
    await lead.shows(/action="wait"/);
    await lead.close();
    await untilNoLead();
    gates[1].open();
    assert.equal((await ended("second")).state, "complete");

    assert.equal((await printLead(world, "--continue", "and?")).stdout, "Heard: did second");
  });

  it("has slash commands: in the foreground only the person is shown the result", async () => {
    writeFiles(world.agentDirectory, { "prompts/explain.md": "Explain $1 to $2." });
    const stuck = world.model.hold("stuck");
    world.model.fallback = ({ task, tools }) =>
      tools.includes("structured_output")
        ? handIn({ known: "Little.", questions: ["Which currency?"] })
        : say(`did ${task.slice(0, 30)}`);
    const lead = await openLead(world, "--session-id", "unsaved");

    await lead.enter("/run scout what is --bg for?");
    await lead.shows(/did what is --bg for\?/);
    await lead.enter("/run scout stuck");
    await stuck.reached;
    await lead.shows(/Esc stops the run/);
    await lead.type("Escape");
    await lead.shows(/\(scout\): stopped/);
    await lead.enter('/prompt-workflow explain "the basket" me --subagent scout');
    await lead.shows(/did Explain the basket to me/);
    await lead.enter("/run nobody x");
    await lead.shows(/no agent "nobody"/);
    assert.equal(world.model.requests.filter(({ tools }) => tools.includes("subagent")).length, 0);

    world.model.on("Run ", (request) => say(`Over to you: ${/1\. .*/.exec(lastSaid(request))}`));
    await lead.enter("/subagents-doctor");
    await lead.shows(/✓ tmux/);

    // pi has saved nothing yet, since its model has not been spoken to.
    const gathering = world.model.hold("Find the files");
    await lead.enter("/gather-context-and-clarify add discounts");
    await gathering.reached;
    await world.killEverything();
    gathering.open();

    const again = await openLead(world, "--session-id", "unsaved");
    await again.shows(/Over to you: 1\. Which currency\?/);
    await again.close();
  });
});
