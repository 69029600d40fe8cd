import assert from "node:assert/strict";
import { globSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { variablesForRun } from "../../src/config/provider-keys.ts";
import { ask } from "../support/lead.js";
import { bash, Gate, lastSaid, say } from "../support/model.js";
import { eachInWorld, headless } from "../support/world.js";

describe("secrets", () => {
  let world;
  eachInWorld((given) => {
    world = given;
  }, headless);

  const secret = "sk-0123456789abcdefghij";
  const printVariables = [
    bash('echo "$OWN,$OTHER_TOKEN,$OTHER"'),
    (request) => say(lastSaid(request).trim()),
  ];

  it("are masked before the journal and the script see them, and patches and sessions are left as they are", async () => {
    world.model.on(
      "prints",
      bash("echo $MY_API_KEY $SHORT_TOKEN | tee key.txt"),
      (request) => ask(`Is it ${lastSaid(request)}?`),
      say(`It is ${secret} short`),
    );
    world.model.on(
      "echoed",
      { status: 429, error: `Slow down, ${secret}` },
      { status: 401, error: `Bad key ${secret}` },
    );
    const run = await world.run(
      `return (await runs.all([
        { key: "a", agent: "worker", task: "prints", worktree: true, output: "a.md" },
        { key: "b", agent: "worker", task: "echoed" },
        { key: "c", agent: "worker", task: "gated", gate: "echo $MY_API_KEY; false" },
      ])).map(({ ok, output, error }) => (ok ? output : error));`,
      "--unattended",
      { env: { MY_API_KEY: secret, SHORT_TOKEN: "short" } },
    );

    assert.equal(run.result[0], "It is [secret MY_API_KEY] short");
    for (const error of run.result.slice(1)) assert.match(error, /\[secret MY_API_KEY\]/);

    await world.killEverything();
    const holders = globSync("**", { cwd: world.store })
      .filter(
        (path) =>
          statSync(join(world.store, path)).isFile() &&
          readFileSync(join(world.store, path)).includes(secret),
      )
      .map((path) => path.replace(/.*\/|.*(?=\.patch$)|.*-gate-1/g, ""));
    assert.deepEqual(holders.sort(), [".log", ".patch", "key.txt", "session.jsonl", "session.jsonl"]);
  });

  it("of whichever shell restarts the host stay out of interrupted runs, until that shell resumes one", async () => {
    const gate = new Gate();
    world.model.on("task", gate.before(say("never")), ...printVariables, ...printVariables);
    const { id } = await world.json("run", "--agent", "worker", "--task", "task", "--detach", {
      env: { OWN: "old" },
    });
    await gate.reached;
    await world.killEverything();

    const env = { OWN: "new", OTHER_TOKEN: secret, OTHER: "other" };
    assert.equal((await world.json("wait", id, { env })).result, "new,,");
    await world.killEverything();

    await world.json("resume", id, "main", "again", { env });
    assert.equal((await world.json("wait", id)).children[0].output, "new,[secret OTHER_TOKEN],other");
  });

  it("of whichever shell restarts the host stay out of scheduled runs", async () => {
    world.model.on("task", ...printVariables);
    await world.json("schedule", "add", "--agent", "worker", "--task", "task", "--at", "+3s", {
      env: { OWN: "old" },
    });
    await world.killEverything();

    const started = Promise.withResolvers();
    await world.json("status", { env: { OWN: "new", OTHER_TOKEN: secret, OTHER: "other" } });
    const client = world.client({
      handlers: { changed: ({ runs: [run] }) => run && started.resolve(run.id) },
    });
    await client.call("watch", {});
    assert.equal((await world.json("wait", await started.promise)).result, "new,,");
  });

  it("stay out of a run that was stored without names, apart from its provider's key", () => {
    world.configureModel({ apiKey: "$PROXY_KEY" });
    const env = {
      PATH: "/bin",
      SSH_AUTH_SOCK: "/agent",
      GIT_AUTHOR_NAME: "Test",
      GITHUB_TOKEN: "x",
      DATABASE_URL: "postgres://me:word@db/app",
      AWS_SECRET_ACCESS_KEY: "x",
      PROXY_KEY: "x",
      OPENAI_API_KEY: "x",
    };
    const namesFor = (...models) =>
      Object.keys(variablesForRun(env, { models, agentDirectory: world.agentDirectory }));

    assert.deepEqual(namesFor(), ["PATH", "SSH_AUTH_SOCK", "GIT_AUTHOR_NAME", "PROXY_KEY"]);
    assert.deepEqual(namesFor("openai/gpt"), ["PATH", "SSH_AUTH_SOCK", "GIT_AUTHOR_NAME", "OPENAI_API_KEY"]);
  });
});
