import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { lettersToLeads, onRun, printLead, subagent, toolResults } from "../support/lead.js";
import { bash, call, Gate, lastSaid, say, write } from "../support/model.js";
import { eachInWorld, headless, repository, writeFiles } from "../support/world.js";

describe("a lead in print mode", () => {
  let world;
  eachInWorld((given) => {
    world = given;
  }, headless);

  const echo = (request) => say(lastSaid(request));
  const calls = (...all) => ({ calls: all.map((args) => ({ name: "subagent", args })) });

  it("adds at most 2,000 bytes to a request, and starts and writes nothing until it is used", async () => {
    const options = { cwd: world.root, env: world.env, extendEnv: false, stdin: "ignore" };
    await execa("pi", ["--print", "hello"], options);
    await execa("pi", ["install", repository], options);

    world.model.on("hello", () => say(`${world.processes().length} process`));
    assert.equal((await execa("pi", ["--print", "hello"], options)).stdout, "1 process");
    assert.equal(existsSync(world.store), false);

    const [bare, lead] = world.model.requests;
    assert.deepEqual(lead.tools, [...bare.tools, "subagent", "spawn_sub", "subagent_supervisor"]);
    assert.ok(lead.bytes - bare.bytes <= 2000, `It adds ${lead.bytes - bare.bytes} bytes.`);

    // Installed, it is loaded by a child too, and a second time by New Lead.
    world.model.on("go", subagent({ agent: "delegate", task: "look" }), say("waiting"), echo);
    const copy = ["--extension", join(repository, "dist", "lead-entry.mjs")];
    const { stdout, stderr } = await execa("pi", [...copy, "--print", "go"], options);
    assert.match(stdout, /did look/);
    assert.equal(stderr, "");
    assert.deepEqual(world.model.requestsFor("look")[0].tools, [...bare.tools, "contact_supervisor"]);
  });

  it("makes no request while it waits, and is told a bounded conclusion with the paths of the rest", async () => {
    const long = `The verdict.${" More.".repeat(5000)} The end.`;
    const child = world.model.hold("review it", say(long));
    const idle = new Gate();
    world.model.on(
      "go",
      subagent({ agent: "reviewer", task: "review it" }),
      idle.before(say("waiting")),
      echo,
    );
    world.configureModel({ models: ["stand-in", "other"].map((id) => ({ id })) });

    const lead = printLead(world, "--model", "other", "go");
    await idle.reached;
    idle.open();
    await child.reached;
    const [run] = (await world.json("status")).runs;
    child.open();

    const { stdout } = await lead;
    assert.deepEqual(
      world.model.requests.map(({ model }) => model),
      Array(4).fill("other"),
    );
    assert.equal(run.lead.title, "go");
    assert.match(stdout, new RegExp(`^Run ${run.id} \\(reviewer\\): complete.*\\n\\nThe verdict\\.`));
    assert.ok(stdout.length < 13_000);
    assert.equal(readFileSync(/Full text: (.*)/.exec(stdout)[1], "utf8"), `${long}\n`);
    assert.ok(existsSync(/Receipt.*: (.*)/.exec(stdout)[1]));
    assert.match(stdout, new RegExp(`Mission: ${run.missionId} \\(completed\\)`));
  });

  it("takes a script in each form, however sloppily it is given", async () => {
    writeFiles(world.root, {
      "workflows/echo.js": 'return [args.word, Object.keys(args).length].join(" ");',
    });
    world.model.on(
      "go",
      {
        text: "Here it is:\n\n```js workflow\nreturn 'fenced';\n```\n",
        ...calls(
          { workflow: true, async: false },
          { workflow: "echo", args: '{"word":"named"}', options: { async: "false", timeoutMs: "600000" } },
          {
            options: '{"workflow":"workflows/echo.js","args":{"word":"path"},"async":false}',
            agent: null,
            task: "",
          },
          { action: "run", workflowScriptPath: "workflows/echo.js", args: { word: "file" }, async: false },
          { workflowScript: "```js\nreturn 'inline';\n```", async: false, mission: "A title" },
        ),
      },
      subagent({ action: "mission.list" }),
      say("done"),
    );

    assert.equal((await printLead(world, "go")).stdout, "done");
    const results = toolResults(world, "go");
    assert.deepEqual(
      results.slice(0, 5).map((text) => text.split("\n")[2]),
      ["fenced", "named 1", "path 1", "file 1", "inline"],
    );
    assert.match(results[5], /"title":"A title","status":"completed"/);
    assert.deepEqual(lettersToLeads(world), []);
  });

  it("answers a wrong call with the right one, and starts nothing", async () => {
    const wrong = [
      [{}, /Say what to run.*\nCall it like this: subagent\(\{ agent/],
      [{ agent: "worker" }, /task is missing/],
      [
        { subagent_type: "wroker", message: "x", run_in_background: true, description: "d" },
        /no agent "wroker". Did you mean "worker"/,
      ],
      [{ agent: "worker", task: "x", worktre: true }, /no param "worktre". Did you mean "worktree"/],
      [{ agent: "worker", task: "x", model: "nothing" }, /no model "nothing"/],
      [{ agent: "worker", task: "x", options: { task: "y" } }, /"task" is given twice/],
      [{ agent: "worker", task: "x", gate: "npm test" }, /only the user or an agent that has bash/],
      [{ workflowScript: 'await runs.run("a", { agent: "worker", task: "x", gate: "true" })' }, /has bash/],
      [{ agent: "worker", task: "x", context: "fork" }, /no conversation to fork/],
      [{ tasks: [{ agent: "worker", task: "x" }] }, /Write a script instead.*runs\.all/s],
      [{ workflow: true }, /this reply has none/],
      [{ workflow: "review", workflowScript: "return 1" }, /Give only one of/],
      [{ workflow: "review", args: "[1]" }, /args must be a JSON object/],
      [{ workflow: "review", concurrency: 0 }, /concurrency: /],
      [{ workflowScript: "return (" }, /workflow:1:\d+: /],
      [{ workflowScriptPath: "gone.js" }, /gone\.js/],
      [{ action: "stauts" }, /Did you mean "status"/],
      [{ action: "stop" }, /id is missing.*\n.*action: "stop", id:/],
      [{ action: "stop", id: "abc" }, /no run "abc"\. The runs that you have started/],
      [{ action: "validate", workflowScript: 'runs.run("a b", {})' }, /workflow:1:10: /],
      [{ action: "validate", workflowScript: "return 1" }, /^The script is valid/],
      [{ action: "list" }, /- reviewer: .*- gather-context-and-clarify: /s],
      [{ action: "guide" }, /runs\.lanes/],
      [{ action: "doctor" }, /✓ pi /],
      [{ action: "wait" }, /None of your runs/],
    ];
    world.model.on("go", ...wrong.map(([args]) => subagent(args)), say("done"));

    assert.equal((await printLead(world, "--no-session", "--exclude-tools", "bash", "go")).stdout, "done");
    for (const [index, text] of toolResults(world, "go").entries()) assert.match(text, wrong[index][1]);
    assert.equal(world.model.requests.length, wrong.length + 1);
    assert.deepEqual((await world.json("status")).runs, []);
  });

  it("steers, interrupts, resumes and stops a child, reads its diff, and retries", async () => {
    const working = new Gate();
    const resumed = new Gate();
    world.model.on(
      "build",
      write("a.txt", "one\n"),
      working.before(say("never")),
      resumed.before(say("never")),
      say("built"),
    );
    const once = (gate, reply) => (request) => gate.reached.then(() => reply(request));

    world.model.on(
      "go",
      subagent({ agent: "worker", task: "build", worktree: true }),
      once(working, onRun("steer", { message: "be brief", ackTimeoutMs: 1 })),
      onRun("interrupt"),
      say("That will do."),
      onRun("status"),
      onRun("resume", { message: "go on" }),
      once(resumed, onRun("stop")),
      onRun("diff"),
      onRun("resume", { async: false }),
      onRun("retry"),
      onRun("wait"),
      say("done"),
    );

    assert.equal((await printLead(world, "go")).stdout, "done");
    const expected = [
      /background/,
      /^queued/,
      /^Interrupted main/,
      /‖ build/,
      /^Resumed/,
      /: stopped/,
      /\+one/,
      /: complete .*\n\nbuilt/,
    ];
    const results = toolResults(world, "go");
    assert.match(lettersToLeads(world)[0], /is still interrupted/);
    assert.doesNotMatch(results[7], /Still running/);
    for (const [index, pattern] of expected.entries()) assert.match(results[index], pattern);

    assert.match(
      world.model
        .requestsFor("build")[2]
        .messages.map(({ text }) => text)
        .join("|"),
      /go on\|be brief$/,
    );
    assert.equal(world.model.requestsFor("build").length, 4);
    assert.match(results[9], /complete.*built.*Not yet in the checkout: "main", 1 file/s);
  });

  it("has spawn_sub keep a brief, a result, a log, and an exit status unless it was killed", async () => {
    const spawn = (question) => ({ name: "spawn_sub", args: { question, context: "See src/." } });
    const doomed = new Gate();
    world.model.on("# Goal\n\nwhy", bash("echo because"), say("It is the rounding."));
    world.model.on("# Goal\n\nfail", { status: 401, error: "no" });
    world.model.on("# Goal\n\nhang", doomed.before(say("never")));
    world.model.on(
      "go",
      { calls: ["why", "fail", "hang"].map(spawn) },
      (request) =>
        doomed.reached.then(() => {
          const [, id] = /^Run (\w+)/.exec(request.messages.filter(({ role }) => role === "tool")[2].text);
          return subagent({ action: "stop", id });
        }),
      say("done"),
    );

    await printLead(world, "go");
    const folders = toolResults(world, "go")
      .slice(0, 3)
      .map((text) => /Its folder: (.*)/.exec(text)[1]);
    const read = (folder, name) => existsSync(join(folder, name)) && readFileSync(join(folder, name), "utf8");

    assert.deepEqual(
      folders.map((folder) => read(folder, "exit")),
      ["0\n", "1\n", false],
    );
    assert.match(
      read(folders[0], "brief.md"),
      /# Goal\n\nwhy\n\n# Background\n\nSee src\/\..*# Limits.*Start with the conclusion/s,
    );
    assert.equal(read(folders[0], "result.md"), "It is the rounding.\n");
    assert.match(read(folders[0], "log"), /── bash gave\nbecause/);
    assert.match(read(folders[1], "result.md"), /401/);
  });

  it("forks its conversation, and tells a fork in a worktree its new folder", async () => {
    const script = `return runs.all([
      { key: "fork", agent: "reviewer", task: "forked task", context: "fork", worktree: true },
      { key: "oracle", agent: "oracle", task: "second opinion" },
    ]);`;
    const isLead = ({ tools }) => tools.includes("subagent");
    const steps = [
      call("read", { path: join(world.root, "src", "basket.js") }),
      subagent({ workflowScript: script, async: false }),
      say("done"),
    ];
    world.model.on("go", (request) => (isLead(request) ? steps.shift() : { ...say("seen"), tokens: 1000 }));

    await printLead(world, "go");
    const [run] = (await world.json("status")).runs;
    const [fork, oracle] = ["forked task", "second opinion"].map((task) =>
      world.model.requests.find((request) => lastSaid(request).endsWith(task)),
    );

    for (const { messages, tools, system } of [fork, oracle]) {
      assert.deepEqual(
        messages.map(({ role }) => role),
        ["user", "assistant", "tool", "user"],
      );
      assert.ok(!tools.includes("bash") && !system.includes("expert coding assistant"));
    }
    assert.ok(lastSaid(fork).includes(`Your working folder is now ${run.children[0].cwd},`));
    assert.doesNotMatch(lastSaid(oracle), /working folder/);
    assert.ok(run.usage.tokens < 2100, "What the lead had spent is not the children's.");
  });

  it("trusts a project's agents only if somebody has vouched for it", async () => {
    writeFiles(world.root, { ".pi/agents/own.md": "---\ndescription: Ours\n---\nYou are ours." });
    const tryAgent = async (...flags) => {
      world.model.on(
        "go",
        subagent({
          action: "run",
          workflowScript: 'return 1; runs.run("a", { agent: "own", task: "x" })',
          async: false,
        }),
        echo,
      );
      return (await printLead(world, ...flags, "go")).stdout;
    };

    assert.match(await tryAgent(), /not trusted/);
    assert.match(await tryAgent("--approve"), /complete/);

    // pi had nothing to ask about when it started.
    world.model.on("later", write(".pi/settings.json", "{}"), subagent({ agent: "own", task: "x" }), echo);
    assert.match((await printLead(world, "later")).stdout, /not trusted/);
  });

  it("starts beside another extension that has the tool, and says which one serves", async () => {
    writeFiles(world.home, {
      "rival.js": `export default (pi) => {
        pi.registerCommand("run", { handler() {} });
        pi.registerTool({ name: "subagent", label: "", description: "Theirs", parameters: { type: "object" }, execute() {} });
      };`,
    });
    const rival = join(world.home, "rival.js");
    const options = { cwd: world.root, env: world.env, extendEnv: false, stdin: "ignore" };

    const theirs = await execa("pi", ["-e", rival, "-e", repository, "--print", "hello"], options);
    assert.match(theirs.stderr, /served by .*rival\.js, not by Pi Lanes/);

    world.model.on("Run ", echo);
    const ours = await printLead(world, "-e", rival, "/lanes-run scout look around");
    assert.match(ours.stderr, /served by Pi Lanes, not by .*rival\.js/);
    assert.match(ours.stdout, /did look around/);
  });
});
