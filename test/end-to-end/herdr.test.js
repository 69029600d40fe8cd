import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { Herdr } from "../support/herdr.js";
import { ask, printLead, subagent } from "../support/lead.js";
import { bash, Gate, lastSaid, say, write } from "../support/model.js";
import { eventually, isAlive } from "../support/processes.js";
import { eachInWorld } from "../support/world.js";

describe("inside Herdr", () => {
  let world;
  let herdr;
  // Before the world's own, which finds what is left running.
  afterEach(() => herdr.close());
  eachInWorld(async (given) => {
    world = given;
  });

  async function start(script, options) {
    herdr = await Herdr.start(world, options);
    return world.start(script, { env: herdr.env });
  }

  const one = 'return (await runs.run("one", { agent: "worker", task: "one" })).output;';
  const hang = () => new Promise(() => {});
  const asked = (task, times) =>
    eventually(`${task} has asked ${times} times`, () => world.model.requestsFor(task).length >= times);
  const reported = (name, status) =>
    eventually(
      `${name} is ${status}`,
      async () => (await herdr.paneWith({ sb_name: name })).status === status,
    );

  it("a run survives two restarts, with every child finishing once", async () => {
    world.model.on("writer", write("a.txt", "a\n"), hang, write("b.txt", "b\n"), hang, say("wrote"));
    world.model.on("reader", hang, hang, (request) => say(lastSaid(request)));
    const id = await start(`
      await runs.run("first", { agent: "scout", task: "first" });
      const all = await runs.all([
        { key: "writer", agent: "worker", task: "writer", worktree: true },
        { key: "reader", agent: "scout", task: "reader" },
      ]);
      return all.map(({ output }) => output);`);

    for (const round of [1, 2]) {
      await Promise.all([asked("writer", 2 * round), asked("reader", round)]);
      await Promise.all([reported("writer", "working"), reported("reader", "working")]);
      await herdr.restart();
    }

    const { result, children } = await world.json("wait", id);
    assert.equal(result[0], "wrote");
    assert.match(result[1], /cut short/);
    assert.deepEqual(
      children.map(({ attempt, backend, restores }) => [
        attempt,
        backend,
        restores.map(({ reason }) => reason),
      ]),
      [[1, "herdr", []], ...Array(2).fill([3, "herdr", Array(2).fill("its Herdr server was lost")])],
    );
    assert.deepEqual(
      ["first", "writer", "reader"].map((task) => world.model.requestsFor(task).length),
      [1, 5, 3],
    );
    assert.match(readFileSync(children[1].handoff.patchPath, "utf8"), /a\.txt.*b\.txt/s);
    assert.equal(herdr.count("pane.close"), 4);
  });

  it("a lead and its child bear tokens and states through a live handoff, and none once they are done", async () => {
    herdr = await Herdr.start(world, { hasIntegration: false });
    const gate = new Gate();
    const label = "A label \u001b[31mthat is far too long to show";
    world.model.on("Have it done", subagent({ agent: "worker", task: "curious", label }), say("Done."));
    world.model.on("curious", gate.before(ask("Which?")), bash("echo $HERDR_PANE_ID"), (request) =>
      say(lastSaid(request)),
    );
    const printing = printLead(world, "--exclude-tools", "subagent_supervisor", "Have it done", herdr.env);

    const name = "A label that is far too…";
    const pane = await herdr.paneWith({ sb_name: name });
    await herdr.paneWith({ sb_mark: "lead" });
    const { sb_order, sb_name } = herdr.shell.tokens.values;
    const { pi_lanes: _, ...tokens } = pane.tokens.values;
    assert.deepEqual(tokens, {
      ...{ sb_role: "member", sb_order: `${sb_order}.001`, sb_mark: "worker" },
      ...{ sb_name: name, sb_indent: "└─" },
    });
    assert.equal(sb_name, "Have it done");
    assert.ok(herdr.requests.every(({ params }) => !params.tokens || params.ttl_ms === 600_000));
    await reported(name, "working");

    herdr.handOff();
    await Promise.all([herdr.paneWith({ sb_name: name }), herdr.paneWith({ sb_mark: "lead" })]);
    await eventually("the workspace names its tower", () => herdr.workspaceTokens.values.tower);
    gate.open();
    await reported(name, "blocked");

    const [{ id, run }] = await world.json("questions");
    assert.deepEqual(await world.json("attach", run, "main"), { type: "herdr", pane: pane.id });
    assert.equal(herdr.focused, pane.id);
    await world.cli("answer", id, "This.");
    await printing;

    const { result, children } = await world.json("status", run);
    assert.deepEqual([result.trim(), children[0].attempt, herdr.count("pane.close")], [pane.id, 1, 0]);
    await eventually(
      "the tokens are cleared",
      () => herdr.shell.tokens.kept.size + herdr.workspaceTokens.kept.size === 0,
    );
  });

  it("a question shows as blocked through Herdr's integration, and a closed pane is a stop", async () => {
    world.model.on("one", ask("Which?"));
    const id = await start(one);
    await reported("one", "blocked");

    await herdr.closePane(await herdr.paneWith({ sb_name: "one" }));
    const { children } = await world.json("wait", id);
    assert.deepEqual([children[0].state, children[0].attempt], ["stopped", 1]);
  });

  it("nothing is closed or resumed while any one condition of the proof fails", async () => {
    world.model.on("one", hang, say("back"));
    const id = await start(one);
    await Promise.all([asked("one", 1), reported("one", "working")]);
    const pane = await herdr.paneWith({ sb_name: "one" });
    const { terminal } = pane;

    let looks = 0;
    const faults = [
      (result) => result.pane && Object.assign(result.pane, { agent_status: "working" }),
      (result) => result.pane && Object.assign(result.pane, { terminal_id: terminal }),
      (result) => result.pane && Object.assign(result.pane, { agent: "codex" }),
      (result) => result.pane && Object.assign(result.pane, { agent_session: null }),
      (result) => result.process_info?.foreground_processes.push({ pid: 1, name: "vim" }),
      // It holds only at every other look.
      (result) => result.pane && looks % 2 && Object.assign(result.pane, { agent_status: "working" }),
    ];
    let [fault] = faults;
    herdr.intercept = async ({ method }, answer) => {
      const result = await answer();
      if (result) fault?.(result);
      if (method === "pane.process_info") looks++;
      return result;
    };
    await herdr.restart();
    await eventually("a plain pi idles there", () => pane.status === "idle");
    await world.untilChild(id, "one", ({ restores }) => restores.length > 0);

    for (fault of faults) {
      // A new server is looked at afresh, and often.
      const [subscriptions] = [herdr.count("events.subscribe"), herdr.blink()];
      await eventually("the host is back", () => herdr.count("events.subscribe") > subscriptions);
      const before = looks;
      await eventually("it has looked four times", () => looks >= before + 4);
      assert.deepEqual([herdr.count("pane.close"), herdr.count("layout.apply")], [0, 1], String(fault));
    }

    fault = undefined;
    herdr.blink();
    assert.equal((await world.json("wait", id)).result, "back");
    assert.equal(herdr.count("pane.close"), 1);
  });

  it("a child is resumed once, whichever write-ahead step the host dies after", async () => {
    const isClosed = (pane) => !herdr.panes.has(pane.id);
    const steps = {
      "closing is recorded": { at: ({ method }) => method === "pane.close", takesEffect: false },
      "the pane is closed": { at: ({ method }) => method === "pane.close", takesEffect: true },
      "its going is recorded": { at: ({ method }, pane) => method === "workspace.get" && isClosed(pane) },
      "the resume is recorded": { at: ({ method }) => method === "layout.apply" },
    };
    world.model.on("one", ...Object.keys(steps).flatMap(() => [bash("true"), hang]), say("through"));
    const id = await start(one);
    const waiting = world.json("wait", id);

    for (const [round, [step, { at, takesEffect }]] of Object.entries(steps).entries()) {
      await Promise.all([asked("one", 2 * round + 2), reported("one", "working")]);
      const pane = await herdr.paneWith({ sb_name: "one" });

      let hasKilled = false;
      let isBesideAnother = false;
      herdr.intercept = async (request, answer) => {
        isBesideAnother ||= request.method === "layout.apply" && isAlive(pane.pid);
        if (hasKilled || !at(request, pane)) return answer();

        hasKilled = true;
        await world.killHost();
        return takesEffect ? answer() : hang();
      };
      await herdr.restart();
      await asked("one", 2 * round + 3);
      assert.deepEqual([hasKilled, isClosed(pane), isBesideAnother], [true, true, false], step);
    }

    assert.equal((await waiting).result, "through");
    assert.equal(world.model.requestsFor("one").length, 9);
    assert.equal(herdr.count("pane.close"), 5);
  });

  it("a pane that will not close pauses its child, which goes on once the person has closed it", async () => {
    world.model.on("one", hang, say("back"));
    const id = await start(one);
    await Promise.all([asked("one", 1), reported("one", "working")]);
    const pane = await herdr.paneWith({ sb_name: "one" });

    herdr.intercept = ({ method }, answer) => (method === "pane.close" ? undefined : answer());
    await herdr.restart();
    const { pause, sessionFile } = await world.untilChild(id, "one", ({ pause }) => pause);
    assert.ok(pause.message.includes(pane.id) && pause.message.includes(sessionFile), pause.message);
    assert.match((await world.cli("resume", id, "one")).stderr, /Close that pane/);
    assert.equal(herdr.count("layout.apply"), 1);

    await herdr.closePane(pane);
    herdr.blink();
    assert.equal((await world.json("wait", id)).result, "back");
  });

  it("a run goes on in tmux when Herdr stays away, and the pi that it restores later is closed", async () => {
    const gate = new Gate();
    world.model.on("one", hang, gate.before(bash("echo [$HERDR_PANE_ID]")), (request) =>
      say(lastSaid(request)),
    );
    const id = await start(one);
    await Promise.all([asked("one", 1), reported("one", "working")]);

    await herdr.stop();
    await gate.reached;
    await herdr.restore();
    await eventually("the restored pane is closed", () => herdr.panes.size === 1);
    gate.open();

    const { result, children, notices } = await world.json("wait", id);
    assert.deepEqual([result.trim(), children[0].backend, children[0].attempt], ["[]", "tmux", 2]);
    assert.match(notices.join(), /Herdr could not open a pane for a child/);
  });
});
