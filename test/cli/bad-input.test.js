import assert from "node:assert/strict";
import { chmodSync, mkdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { eachInWorld, headless, writeFiles } from "../support/world.js";

const scout = ["run", "--agent", "scout", "--task", "look"];
const isolated = ["run", "--agent", "worker", "--task", "work", "--worktree"];

describe("bad input gives one message, and leaves nothing behind:", () => {
  let world;
  eachInWorld((given) => {
    world = given;
  }, headless);

  async function refuses(args, status, message, options = {}) {
    const { exitCode, stdout, stderr } = await world.cli(...args, options);

    assert.equal(stderr.match(new RegExp(message, "g"))?.length, 1, stderr);
    assert.deepEqual([exitCode, stdout], [status, ""]);
    assert.doesNotMatch(stderr, /^\s+at /m);
    await world.assertNoTrace();
  }

  it("no pi", async () => {
    await refuses(isolated, 1, /Cannot find pi\. Install it with "npm install -g/, {
      env: { PATH: "/usr/bin:/bin" },
    });

    const { ok, checks } = await world.json("doctor", { env: { PI_LANES_PI: "/nowhere/pi" } });
    assert.deepEqual([ok, checks[0].state], [false, "failed"]);
    assert.match(checks[0].message, /PI_LANES_PI names "\/nowhere\/pi"/);
  });

  it("an old Node under pi", async () => {
    writeFiles(world.home, { "old/node": '#!/bin/sh\n[ "$1" = --version ] && echo v20.1.0 || exit 1\n' });
    chmodSync(join(world.home, "old/node"), 0o755);

    const env = { PATH: `${world.home}/old:${world.env.PATH}` };
    await refuses(
      isolated,
      1,
      /needs Node 22\.19\.0 or later, and .*old\/node is version 20\.1\.0\. Install/,
      { env },
    );
  });

  it("an old git, before any child is paid for", async () => {
    const script = `#!/bin/sh\ncase "$*" in *version) echo git version 2.34.1 ;; *) PATH='${world.env.PATH}' exec git "$@" ;; esac\n`;
    writeFiles(world.home, { "old/git": script });
    chmodSync(join(world.home, "old/git"), 0o755);

    const env = { PATH: `${world.home}/old:${world.env.PATH}` };
    await refuses(isolated, 1, /git is version 2\.34\.1\. Install git 2\.38 or later/, { env });
    assert.equal(world.model.requests.length, 0);
  });

  it("an old Node under the command", async () => {
    writeFiles(world.home, {
      "old.cjs": 'Object.defineProperty(process.versions, "node", { value: "22.9.0" });',
    });
    const env = { NODE_OPTIONS: `--require ${world.home}/old.cjs` };
    await refuses(scout, 1, /needs Node 22\.19\.0 or later.* is 22\.9\.0\. Install/, { env });
  });

  it("no model, and no key", async () => {
    world.configureModel({ apiKey: "$MISSING_KEY" });
    await refuses(isolated, 1, /no credentials for scripted\/stand-in\. Set MISSING_KEY.*\/login/);

    rmSync(join(world.agentDirectory, "models.json"));
    world.configure({ defaultProvider: undefined, defaultModel: undefined });
    await refuses(isolated, 1, /pi has no model that it can use.*\/login/);
  });

  it("an unknown agent or model, even in a later step", async () => {
    const twoSteps = (params) =>
      world.script(
        `await runs.run("a", { agent: "scout", task: "a" });\nawait runs.run("b", { task: "b", ${params} });`,
      );

    await refuses(["run", twoSteps('agent: "wroker"')], 1, /no agent "wroker"\. Did you mean "worker"\?/);
    await refuses(
      ["run", twoSteps('agent: "scout", model: "stand-up:high"')],
      1,
      /Did you mean "scripted\/stand-in"\?/,
    );
    assert.deepEqual([world.model.requests, (await world.json("status")).runs], [[], []]);
  });

  it("a param that is unknown, or a group past the limit", async () => {
    const group = (params) =>
      world.script(
        `await runs.all([{ key: "a", agent: "scout", task: "a" }, { key: "b", agent: "scout", task: "b", ${params} }]);`,
      );

    await refuses(["run", group("worktre: true")], 1, /no param "worktre"\. Did you mean "worktree"\?/);
    await refuses(["run", group(""), "--max-children", "1"], 1, /limit is 1\. Raise it with --max-children/);
    assert.deepEqual(world.model.requests, []);
  });

  it("a syntax error", async () => {
    await refuses(
      ["run", world.script("const a = 1;\r\nconst b = ;")],
      1,
      /flow\.js:2:11: Syntax error: Unexpected token\. Fix/,
    );
  });

  it("a script or args that cannot be read", async () => {
    await refuses(["run", "missing.js"], 2, /missing\.js: there is no such file/);
    await refuses(["run", "two-feature"], 2, /Did you mean "two-features"\?/);
    await refuses(["run", world.script(" \n")], 2, /is empty/);
    await refuses(["run", world.script(`//${"x".repeat(2 ** 20)}`)], 2, /limit of 1 MiB/);
    await refuses(["run", "two-features", "--args", "[1]"], 2, /--args: must be a JSON object/);
    const deep = `{"a":${"[".repeat(5000)}${"]".repeat(5000)}}`;
    await refuses(["run", "two-features", "--args", deep], 2, /limit of 100 levels/);
  });

  it("wrong usage", async () => {
    await refuses(["run", "--agent", "scout"], 2, /--agent with --task/);
    await refuses([...scout, "--base-ref", "HEAD~1"], 2, /--base-ref: must be HEAD or the name/);
    await refuses(["wait", "nope"], 1, /no run "nope"/);
    assert.equal((await world.json("stats")).error.code, "usage");
  });

  it("broken settings", async () => {
    world.configure({ lanes: { concurrency: "many" } });
    await refuses(scout, 1, /settings\.json is not valid: lanes\.concurrency/);
    world.configure({ lanes: { concurency: 2 } });
    await refuses(scout, 1, /no setting "concurency"\. Did you mean "concurrency"/);
  });

  it("no window for the terminal backend", async () => {
    await refuses([...scout, "--backend", "terminal"], 1, /no VS Code window is connected/);
  });

  it("a folder that is not a repository", async () => {
    const cwd = join(world.home, "plain");
    mkdirSync(cwd);

    await refuses(isolated, 1, /plain is not in a git repository\. Run "git init"/, { cwd });
    assert.equal((await world.json(...scout, { cwd })).result, "did look");
  });

  it("a snapshot without a worktree", async () => {
    await refuses([...scout, "--snapshot"], 1, /a snapshot needs a worktree/);
  });

  it("a dirty checkout", async () => {
    writeFiles(world.root, { "src/basket.js": "edited", "new.txt": "", ".pi/subagents/state": "" });

    await refuses(
      isolated,
      1,
      /: src\/basket\.js, new\.txt have uncommitted changes\. Commit them, include them with --snapshot/,
    );
    assert.deepEqual(world.model.requests, []);
  });

  it("a provider's error", async () => {
    world.model.fallback = () => ({ status: 401, error: "Incorrect API key" });
    await refuses(isolated, 1, /Run 'main' failed: .*Incorrect API key.* then retry/);
  });

  it("a pi that cannot start with its agent's extension", async () => {
    writeFiles(world.agentDirectory, {
      "agents/odd.md": "---\nextensions: ./broken.js\n---\n",
      "agents/broken.js": "throw new Error('kaput');",
    });

    const { state, error } = await world.json("run", "--agent", "odd", "--task", "x", "--worktree");
    assert.equal(state, "failed");
    assert.match(error, /pi exited with: .*broken\.js.*kaput/);
    await world.assertNoTrace();
  });
});
