import assert from "node:assert/strict";
import { once } from "node:events";
import { existsSync, mkdirSync, readFileSync, rmdirSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { providerConfig } from "../../demo/model/server.ts";
import { bash, say } from "../support/model.js";
import { eventually } from "../support/processes.js";
import { eachInWorld, headless, writeFiles } from "../support/world.js";

describe("a child's model and settings", () => {
  let world;
  eachInWorld((given) => {
    world = given;
  }, headless);

  const one = (...flags) => world.json("run", "--agent", "worker", "--task", "task", ...flags);
  const providerWith = (changes) => ({ ...providerConfig(world.model.baseUrl), ...changes });
  const withProviders = (providers) => writeFiles(world.agentDirectory, { "models.json": { providers } });
  // It has a model of the same name as the default, which pi would gladly take.
  const second = () => {
    const [model] = providerWith({}).models;
    return providerWith({ apiKey: "second-key", models: [model, { ...model, id: "scripted/stand-in" }] });
  };

  for (const backend of ["headless", "tmux"]) {
    it(`on ${backend} never fall back to another provider when the default's key is missing`, async () => {
      withProviders({ scripted: providerWith({ apiKey: "$FIRST_KEY" }), second: second() });

      const run = await one("--backend", backend);
      assert.match(run.error, /no credentials for scripted\/stand-in\. Set FIRST_KEY/);
      assert.deepEqual(world.model.requests, []);
    });

    it(`on ${backend} never fall back when the agent leaves out the extension that provides the default`, async () => {
      withProviders({ second: second() });
      writeFiles(world.agentDirectory, {
        "extensions/provider.js": `export default (pi) => pi.registerProvider("scripted", ${JSON.stringify(providerWith({}))});`,
        "other.js": "export default () => {};",
        "agents/worker.md": "---\nextensions: ../other.js\n---\nWork.",
      });

      const run = await one("--backend", backend);
      assert.match(run.error, /does not know the model scripted\/stand-in.*"extensions" of the agent worker/);
      assert.deepEqual([world.model.requests, run.children[0].attempt], [[], 1]);
    });

    it(`on ${backend} include a guard extension even if settings.json is locked as pi starts`, async () => {
      const guard = join(world.home, "guard.js");
      writeFiles(world.home, {
        "guard.js": 'export default (pi) => pi.on("tool_call", () => ({ block: true, reason: "guarded" }));',
      });
      world.configure({ extensions: [guard] });
      world.model.on("task", bash("touch unguarded"), say("done"));
      const lock = join(world.agentDirectory, "settings.json.lock");
      mkdirSync(lock);

      const { id } = await one("--backend", backend, "--detach");
      await world.untilChild(id, "main", ({ model }) => model);
      rmdirSync(lock);

      const run = await world.json("wait", id);
      assert.deepEqual([run.result, existsSync(join(world.root, "unguarded"))], ["done", false]);
      assert.match(run.children[0].restores[0].reason, /settings\.json, which another program had locked/);
    });

    it(`on ${backend} keep a login that is being refreshed when the child is stopped`, async () => {
      const refresh = Promise.withResolvers();
      const server = createServer((_request, response) => refresh.resolve(response));
      await once(server.listen(0, "127.0.0.1").unref(), "listening");
      withProviders({});
      writeFiles(world.agentDirectory, {
        "auth.json": { scripted: { type: "oauth", access: "old", refresh: "old", expires: 1 } },
        "extensions/provider.js": `export default (pi) => pi.registerProvider("scripted", {
          ...${JSON.stringify(providerWith({ apiKey: undefined }))},
          oauth: {
            name: "Scripted",
            login: async () => { throw new Error("no login"); },
            getApiKey: ({ access }) => access,
            refreshToken: async () => (await fetch("http://127.0.0.1:${server.address().port}")).json(),
          },
        });`,
      });

      const { id } = await one("--backend", backend, "--detach");
      const response = await refresh.promise;
      const stopping = world.json("stop", id);
      // The provider is slow: longer than the two seconds that pi otherwise has to exit.
      setTimeout(() => response.end(JSON.stringify({ access: "new", refresh: "new", expires: 9e12 })), 5000);

      assert.equal((await stopping).state, "stopped");
      const saved = () => JSON.parse(readFileSync(join(world.agentDirectory, "auth.json"))).scripted.refresh;
      await eventually("the new token is saved", () => saved() === "new", 15_000);
      server.close();
    });
  }

  it("are fixed when a run or a schedule is created", async () => {
    withProviders({ scripted: providerWith({}), second: second() });
    const gate = world.model.hold("first");
    const id = await world.start(
      'for (const task of ["first", "next"]) await runs.run(task, { agent: "scout", task });',
    );
    const schedule = await world.json(
      "schedule",
      "add",
      "--agent",
      "scout",
      "--task",
      "timed",
      "--every",
      "1d",
    );
    await gate.reached;

    world.configure({ defaultProvider: "second" });
    gate.open();
    await world.json("wait", id);
    await world.json("wait", (await world.json("schedule", "run", schedule.id)).id);
    await world.json("schedule", "remove", schedule.id);
    await one();

    assert.deepEqual(
      world.model.requests.map(({ task, apiKey }) => `${task} ${apiKey}`),
      ["first none", "next none", "timed none", "task second-key"],
    );
  });

  it("are the ones that pi would choose, where its settings name no default", async () => {
    withProviders({ scripted: providerWith({}), second: second() });
    world.configure({ enabledModels: ["second/stand-in"] });
    const gate = world.model.hold("first");
    const id = await world.start(
      'for (const task of ["first", "next"]) await runs.run(task, { agent: "scout", task });',
    );
    await gate.reached;

    world.configure({});
    gate.open();
    assert.deepEqual(
      (await world.json("wait", id)).children.map(({ model }) => model),
      ["second/stand-in", "second/stand-in"],
    );
  });
});
