import assert from "node:assert/strict";
import { EventEmitter } from "node:events";
import { mock } from "node:test";
import { setImmediate } from "node:timers/promises";
import { labelsOf, workspaceLabels } from "../../../src/format/labels.ts";
import { systemClock } from "../../../src/orchestrator/adapters/system-clock.ts";
import { herdrDisplay } from "../../../src/orchestrator/adapters/terminals/herdr/display.ts";
import { HerdrTerminal } from "../../../src/orchestrator/adapters/terminals/herdr/terminal.ts";
import { LabelSync } from "../../../src/orchestrator/labels/mirror.ts";
import { Leads } from "../../../src/orchestrator/leads/leads.ts";
import { Herdr } from "../../support/herdr.js";
import { eventually } from "../../support/processes.js";
import { Stage } from "../../support/stage.js";
import { Terminal } from "../../support/terminal.js";
import { eachInWorld } from "../../support/world.js";

describe("tokens", () => {
  const child = (key, more) => ({ key, agent: "worker", state: "running", ...more });

  it("order and label leads, runs, lanes and nested children", () => {
    const lead = { id: "L", title: "Ship\nit" };
    const stages = ["api.build", "api.review"].map((key) => child(key, { stageOf: "api" }));
    const runs = [
      { id: "nested", startedAt: 40, parent: { run: "early", key: "api.build" }, children: [child("deep")] },
      { id: "late", startedAt: 30, lead, children: [child("x", { label: "🙂".repeat(30) })] },
      { id: "alone", name: "flow", startedAt: 25, children: [child("solo", { label: " " })] },
      { id: "early", startedAt: 20, lead, children: stages },
    ];
    const leads = [
      { ...lead, role: "main", duty: "integrator", openedBy: "3fa9c2", state: "opening", since: 10 },
    ];
    const rows = [...labelsOf({ runs, leads }).values()].map(({ labels }) =>
      Object.values(labels).filter(Boolean).join(" "),
    );

    assert.deepEqual(rows, [
      "main integrator 3fa9c2 1 00000000000010 integrator Ship it",
      "member 00000000000010.001 worker api.build ├─ review",
      "member 00000000000010.001.001 worker deep └─",
      "member 00000000000010.002 worker api.review ├─ review",
      `member 00000000000010.003 worker ${"🙂".repeat(23)}… └─`,
      "00000000000025 run flow",
      "member 00000000000025.001 worker solo └─",
    ]);
  });

  it("sort as text with over a thousand children", () => {
    const children = Array.from({ length: 1200 }, (_, index) => child(`c${index}`));
    const bearers = labelsOf({ runs: [{ id: "r", name: "wide", startedAt: 1, children }], leads: [] });
    const orders = [...bearers.values()].map(({ labels }) => labels.sb_order);
    assert.deepEqual(orders, orders.toSorted());
  });

  it("give the tower the step of a train", () => {
    const steps = [
      { state: "passed", title: "api" },
      { state: "checking", title: "site" },
    ];
    assert.equal(workspaceLabels("t", [{ state: "checking", steps }]).sb_step, "train 2/2 site");
    assert.equal(workspaceLabels("t", [{ state: "applied", steps }]).sb_step, undefined);
  });

  describe("on show", () => {
    let world;
    eachInWorld((given) => {
      world = given;
    });

    it("are a tree in tmux, in which labels stay text", async () => {
      const label = "#(touch x) #[bold] %H ';";
      const gates = ["one", "two"].map((task) => world.model.hold(task));
      const id = await world.start(`return runs.lanes([
        { key: "api", stages: [{ key: "build", agent: "worker", task: "one" }] },
        { key: "odd", stages: [{ key: "look", agent: "scout", task: "two", label: ${JSON.stringify(label)} }] },
      ]);`);
      await Promise.all(gates.map(({ reached }) => reached));
      await eventually("both panes have their names", async () => {
        const names = (await world.tmux("list-panes", "-a", "-F", "#{@sb_indent} #{@sb_name}")).split("\n");
        return names.join() === `├─ api.build,└─ ${label}`;
      });

      const terminal = await Terminal.run(world, ["attach"]);
      await terminal.shows(
        /run: flow.*\n.*├─ ● api\.build · worker · build.*\n.*└─ ● #\(touch x\) #\[bold\] %H '; · scout/,
      );
      await terminal.type("Up", "Enter");
      await terminal.shows(/scout: #\(touch x\) #\[bold\] %H '; · look +Ctrl-b s/);

      for (const gate of gates) gate.open();
      await world.cli("wait", id);
      await terminal.close();
    });

    it("are leases in Herdr that are renewed every 4 minutes, and that yield to Straw Boss's", async () => {
      const [herdr, stage, closing] = [await Herdr.start(world), new Stage(), new AbortController()];
      const backend = new HerdrTerminal(closing.signal);
      const services = {
        ...{ clock: systemClock, callerTerminal: backend },
        ...{ closing: closing.signal, project: { store: stage.store }, log: assert.fail },
      };
      const leads = new Leads(services, stage.journal);
      const { tokens } = herdr.shell;
      // Both ends are in this process, so a request takes a few turns of the event loop on any machine.
      const pass = async (minutes, look = () => {}) => {
        for (let second = 0; second < minutes * 60; second += 1) {
          mock.timers.tick(1000);
          for (let turn = 0; turn < 8; turn += 1) await setImmediate();
          look();
        }
      };

      mock.timers.enable({ apis: ["setTimeout", "Date"] });
      try {
        new LabelSync(
          services,
          {
            runs: stage.runs,
            leads,
            applies: Object.assign(new EventEmitter(), { recent: () => [] }),
          },
          [herdrDisplay(backend)],
        );
        const place = { socket: herdr.socket, workspace: "w1", pane: herdr.shell.id };
        const peer = { closed: new Promise(() => {}), call: async () => {} };
        leads.join(peer, { lead: { id: "L", title: "Ship it" }, role: "main", callerPane: place });
        await pass(1);

        const [paneEnds, towerEnds] = [new Set(), new Set()];
        await pass(13, () => {
          assert.equal(tokens.values.sb_role, "main");
          paneEnds.add(tokens.kept.get("sb_role").until);
          towerEnds.add(herdr.workspaceTokens.kept.get("tower").until);
        });
        assert.deepEqual([paneEnds.size, towerEnds.size], [4, 4]);

        const theirs = { source: "straw-boss", tokens: { sb_role: "member", tower: "theirs" } };
        for (const each of [tokens, herdr.workspaceTokens]) each.report(theirs);
        const writes = () => herdr.count("pane.report_metadata") + herdr.count("workspace.report_metadata");
        const [before, looks] = [writes(), herdr.count("pane.get")];
        await pass(8);
        assert.equal(herdr.count("pane.get"), looks + 2);
        assert.deepEqual([writes(), tokens.values.sb_role], [before, "member"]);
      } finally {
        mock.timers.reset();
        closing.abort();
        stage.close();
        await herdr.close();
      }
    });
  });
});
