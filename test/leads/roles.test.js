import assert from "node:assert/strict";
import { lettersToLeads, openLead, toolResults } from "../support/lead.js";
import { call, lastSaid, say } from "../support/model.js";
import { eventually, isAlive } from "../support/processes.js";
import { Terminal } from "../support/terminal.js";
import { eachInWorld, writeFiles } from "../support/world.js";

describe("several leads", () => {
  let world;
  eachInWorld((given) => {
    world = given;
  });

  const leads = (args) => call("leads", args);
  const echo = (request) => say(`Heard: ${lastSaid(request).split("\n").at(-1)}`);
  const listed = (check) =>
    eventually("the leads are as they should be", async () => {
      const all = await world.client().call("leads.list", {});
      return check(all) && all;
    });

  it("have their tools and prompt by their role, reach one another, and have their roles back after a restart", async () => {
    world.model.on(
      "plan",
      say("No role yet."),
      leads({ action: "list" }),
      leads({ to: "member", text: "Take the API." }),
      say("Sent."),
      echo,
    );
    world.model.on("assist", say("Ready."), echo);
    const [main, member] = await Promise.all([openLead(world, "plan"), openLead(world, "assist")]);
    await Promise.all([main.shows(/No role yet/), member.shows(/Ready/)]);
    assert.deepEqual(world.hosts(), []);

    await main.enter("/role boss");
    await main.shows(/"boss" is not a role/);
    await main.enter("/role coordinator");
    await main.shows(/is a main coordinator/);
    await member.enter("/role member");
    await member.shows(/is a member/);
    await main.enter("go on");
    await member.shows(/Heard: Take the API/);

    const [without, having] = world.model.requestsFor("plan");
    const signs = ({ tools, system }) => [tools.includes("leads"), system.includes("As coordinator")];
    assert.deepEqual(
      [signs(without), signs(having)],
      [
        [false, false],
        [true, true],
      ],
    );
    await main.shows(/Sent\./);
    assert.match(
      toolResults(world, "plan")[0],
      /^\w{6} \(you\): main coordinator · plan\n\w{6}: member · assist$/,
    );

    await world.cli("leads", "broadcast", "Wrap", "up");
    await Promise.all([main, member].map((lead) => lead.shows(/Heard: Wrap up/)));
    const [, { sessionFile }] = await listed((all) => all.every(({ unread }) => unread === 0));

    await world.killEverything();
    assert.deepEqual(
      (await world.json("leads")).map(({ state }) => state),
      ["away", "away"],
    );
    assert.match((await world.cli("leads", "broadcast", "Anyone?")).stderr, /no lead with a role to receive/);
    assert.match(
      (await world.cli("leads", "send", "assist", "Welcome back")).stdout,
      /when its session is opened/,
    );

    const back = await openLead(world, "--session", sessionFile);
    await back.shows(/Heard: Welcome back/);
    await world.killHost();
    await listed(([away, live]) => away.state === "away" && live.state === "live" && live.unread === 0);

    await back.enter("/role none");
    await listed((all) => all.length === 1);
    await back.enter("and now?");
    await back.shows(/Heard: and now/);
    assert.equal(world.model.requestsFor("assist").at(-1).tools.includes("leads"), false);
    assert.deepEqual(
      lettersToLeads(world)
        .map((text) => text.split("\n").at(-1))
        .sort(),
      ["Take the API.", "Welcome back", "Wrap up", "Wrap up"],
    );
    await back.close();
  });

  it("open and close mains within their limits, of which only live ones count", async () => {
    // pi would wait for a key over this folder.
    writeFiles(world.agentDirectory, { "hooks/old.js": "" });
    const open = (message, more) => leads({ action: "open", message, ...more });
    const requestOf = ({ task }) => task.split("\n").at(-1);
    const scripts = {
      second: [open("third"), leads({ action: "send", to: "coordinator", message: "second reports" })],
      third: [open("fourth"), leads({ action: "close", to: "integrator" })],
    };
    world.model.fallback = (request) => scripts[requestOf(request)]?.[request.step] ?? say("Resting.");
    world.model.on("first", open("second", { duty: "integrator" }), open("another"), echo);
    const resultsOf = (name, count) =>
      eventually(`${name} has had ${count} results`, () => {
        const { messages = [] } =
          world.model.requests.findLast((request) => requestOf(request) === name) ?? {};
        const results = messages.filter(({ role }) => role === "tool").map(({ text }) => text);
        return results.length >= count && results;
      });

    world.env.PI_LANES_ROLE = "main coordinator";
    const first = await openLead(world, "first");
    delete world.env.PI_LANES_ROLE;

    const [tooMany, notYours] = await resultsOf("third", 2);
    assert.match(tooMany, /has 2 opened mains, which is the limit/);
    assert.match(notYours, /You did not open/);
    assert.match((await resultsOf("first", 2))[1], /You have opened main \w{6}, and you may open only one/);
    await first.shows(/second reports/);

    const [coordinator, second, third] = await world.json("leads");
    assert.deepEqual(
      [second, third].map(({ title, duty, openedBy }) => [title, duty, openedBy]),
      [
        ["second", "integrator", coordinator.handle],
        ["third", undefined, second.handle],
      ],
    );
    const format = "#{@sb_role} #{@sb_duty} #{@sb_opened_by} [#{@sb_open_main}]";
    const expected = `main integrator ${coordinator.handle} []`;
    await eventually("tmux has its tokens", async () =>
      (await world.tmux("list-panes", "-a", "-F", format)).includes(expected),
    );

    const looking = await Terminal.run(world, ["leads", "attach", "integrator"]);
    await looking.shows(/integrator: second +Ctrl-b/);
    await looking.type("C-d");
    await first.shows(/Heard: Main \w{6}, which you opened, has ended/);

    world.model.on("first", open("fifth"), leads({ action: "close", to: "fifth" }), say("Closed it."));
    await first.enter("again");
    await first.shows(/Closed it/);
    assert.match((await resultsOf("first", 4)).slice(2).join(), /has your request.*Closed main/);

    assert.match((await world.cli("leads", "close", "coordinator")).stderr, /No main opened/);
    await world.cli("leads", "close", third.handle);
    assert.equal(isAlive(third.pid), false);
    await Promise.all([first.close(), looking.close()]);
  });

  it("keep a message until the session that has read it is saved, and let go of a pi that leaves its session", async () => {
    const gate = world.model.hold("A message from the user", say("never"), echo);
    const session = ["--session-id", "0199aaaa-0000-7000-8000-000000000000"];
    world.env.PI_LANES_ROLE = "member";
    await openLead(world, ...session);
    await listed((all) => all.length === 1);
    await world.cli("leads", "send", "member", "Remember this");
    await gate.reached;
    await world.killEverything();

    const again = await openLead(world, ...session);
    await again.shows(/Heard: Remember this/);
    await listed(([{ unread }]) => unread === 0);

    await again.enter("/new");
    await listed(([{ state }]) => state === "away");
    await world.cli("leads", "close", "member");
    await again.enter("still here?");
    await again.shows(/did still here/);
    await again.close();
  });
});
