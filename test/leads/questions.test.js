import assert from "node:assert/strict";
import { ask, lettersToLeads, onRun, printLead, replyWith, subagent, toolResults } from "../support/lead.js";
import { bash, call, Gate, lastSaid, say, write } from "../support/model.js";
import { eachInWorld } from "../support/world.js";

describe("a child's question", () => {
  let world;
  eachInWorld((given) => {
    world = given;
  });

  const echo = (request) => say(lastSaid(request));
  const one = `return (await runs.run("a", { agent: "worker", task: "work" })).output;`;
  const asked = (id) => world.untilChild(id, "a", ({ pause }) => pause?.cause === "question");

  it("lets other lanes go on at a concurrency of 1, and the script after the answer, with one handoff", async () => {
    world.model.on(
      "work",
      write("before.txt", "1\n"),
      ask("Which \u001b[31mname?"),
      write("after.txt", "2\n"),
      say("built"),
    );
    const id = await world.start(
      `const [a] = await runs.all([
        { key: "a", agent: "worker", task: "work", worktree: true, toolTimeoutMs: 1000 },
        { key: "b", agent: "scout", task: "other" },
      ]);
      return (await runs.run("c", { agent: "scout", task: "after " + a.output })).output;`,
      ...["--concurrency", "1"],
    );
    const following = world.cli("wait", id);
    await world.until(id, ({ state, children }) => state === "paused" && children[1].state === "complete");

    const [question, ...others] = await world.json("questions");
    const { askedAt: _, id: questionId, ...rest } = question;
    assert.deepEqual(
      [rest, others],
      [{ run: id, key: "a", reason: "need_decision", message: "Which \u001b[31mname?" }, []],
    );
    assert.match((await world.cli("resume", id, "a", "hello")).stderr, /waits for the answer to question/);
    await world.json("steer", id, "a", "no reply", "--ack-timeout-ms", "1");
    assert.equal((await world.cli("answer", questionId.slice(0, 5), "Call", "it", "after")).exitCode, 0);

    const { stdout, stderr } = await following;
    assert.equal(stdout, "did after built");
    assert.ok(stderr.includes(`a asks: Which name?\nTo answer: pi-lanes answer ${questionId}`));
    assert.match(toolResults(world, "work")[1], /\n\nCall it after$/);
    assert.match((await world.cli("diff", id, "a")).stdout, /after\.txt.*before\.txt/s);
    assert.equal((await world.json("answer", questionId, "late")).error.code, "not_found");
  });

  it("stays open through any number of reboots at no cost, and its answer resumes the child", async () => {
    world.model.on("work", ask("Go on?"), echo);
    const id = await world.start(one);
    const { messages } = await asked(id);

    for (let reboots = 0; reboots < 4; reboots++) {
      await world.killEverything();
      assert.equal((await world.json("questions"))[0].id, messages[0].id);
    }
    await world.untilChild(id, "a", ({ state, pid }) => state === "paused" && !pid);
    assert.equal(world.model.requests.length, 1);

    await world.json("answer", messages[0].id, "Yes");
    await world.killEverything();
    assert.equal((await world.json("wait", id)).result, 'The answer to "Go on?":\n\nYes');
    assert.equal(world.model.requests.length, 2);
    assert.doesNotMatch(world.model.requests[1].messages.at(-2).text, /got no result/);
  });

  it("outlasts a hang-up, and is withdrawn by an Esc", async () => {
    world.model.on("work", ask("First?"), ask("Second?"), echo);
    const id = await world.start(one);
    const { messages } = await asked(id);

    await world.tmux("kill-server");
    await world.untilChild(id, "a", ({ state, pid }) => state === "paused" && !pid);
    await world.json("answer", messages[0].id, "Yes");

    const { pid } = await world.untilChild(id, "a", (child) => child.messages[1]?.isOpen);
    const pane = await world.paneOf(pid);
    await world.tmux("send-keys", "-t", pane, "Escape");
    await world.untilChild(id, "a", ({ pause }) => pause?.cause === "escaped");
    assert.deepEqual(await world.json("questions"), []);

    await world.tmux("send-keys", "-t", pane, "I decide", "Enter");
    assert.equal((await world.json("wait", id)).result, "I decide");
  });

  it("ends every wait of its own lead, is hidden from another, and takes the first answer", async () => {
    const update = call("contact_supervisor", { reason: "progress_update", message: "Halfway." });
    const interview = call("contact_supervisor", {
      interview: '{"title":"Details","questions":["Name?",{"question":"Store?","options":["A","B"]}]}',
    });
    const [first, second, last] = [new Gate(), new Gate(), new Gate()];
    const once = (gate, reply) => async (request) => reply(await gate.before(request)(request));
    world.model.on("work", update, ask("Which?"), interview, last.before(say("built")));
    world.model.on(
      "go",
      { calls: ["work", "slow"].flatMap((task) => subagent({ agent: "worker", task, async: false }).calls) },
      once(first, replyWith("This one.")),
      say("waiting"),
      once(second, replyWith("Too late.")),
      say("waiting"),
      echo,
    );
    const slow = world.model.hold("slow");
    const lead = printLead(world, "go");

    assert.match(
      (await first.reached).messages.at(-2).text,
      /Update from "main".*Halfway\..*waits for an answer:\n\nWhich\?.*Still running/s,
    );
    const [{ id, run }] = await world.json("questions");
    const supervise = (args) => call("subagent_supervisor", args);
    world.model.on(
      "pry",
      supervise({ action: "pending" }),
      supervise({ replyTo: id, message: "Mine." }),
      subagent({ action: "status", id: run }),
      say("no"),
    );
    await printLead(world, "pry");
    assert.match(
      toolResults(world, "pry").join("\n"),
      /^No question waits.*Open questions: none.*There is no run/s,
    );
    first.open();

    assert.match(lastSaid(await second.reached), /Details\n1\. Name\?\n2\. Store\? \(one of: A \| B\)/);
    const [form] = await world.json("questions");
    await world.json("answer", form.id, "Basket, A");
    assert.match(
      (await world.cli("answer", form.id, "Other")).stderr,
      /has already been answered by the user/,
    );
    second.open();
    last.open();

    await world.json("wait", run);
    slow.open();

    assert.match((await lead).stdout, /did slow/);
    assert.match(
      toolResults(world, "go")[3],
      /That question has already been answered by the user: "Basket, A"/,
    );
    assert.deepEqual(
      toolResults(world, "work").map((text) => text.split("\n").at(-1)),
      ["Sent. Continue with your task.", "This one.", "Basket, A"],
    );
  });

  it("or its long silence is raised with the lead once", async () => {
    world.configure({ lanes: { attentionAfterMs: 1500 } });
    const wait = (name) => bash(`until [ -e "$HOME/${name}" ]; do sleep 0.1; done`);
    world.model.on("work", wait("nudged"), bash("sleep 2"), say("built"));
    world.model.on(
      "go",
      subagent({ agent: "worker", task: "work" }),
      onRun("wait"),
      bash('touch "$HOME/nudged"'),
      say("waiting"),
      echo,
    );

    assert.match((await printLead(world, "go")).stdout, /built/);
    assert.match(
      toolResults(world, "go")[1],
      /"main" of run \w+ needs attention\. The child has been .* steer it or stop it/,
    );
    assert.equal(lettersToLeads(world).length, 1);
  });
});
