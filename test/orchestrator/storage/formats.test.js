import assert from "node:assert/strict";
import { readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { DatabaseSync } from "node:sqlite";
import { systemClock } from "../../../src/orchestrator/adapters/system-clock.ts";
import { listMissions } from "../../../src/orchestrator/state/missions.ts";
import { Runs } from "../../../src/orchestrator/state/runs.ts";
import { runDetail } from "../../../src/orchestrator/state/views.ts";
import { Journal } from "../../../src/orchestrator/storage/journal.ts";
import { migrations } from "../../../src/orchestrator/storage/migrations.ts";
import { RecordStore } from "../../../src/orchestrator/storage/record-store.ts";
import { leadRecord, scheduleRecord } from "../../../src/orchestrator/storage/schemas/records.ts";
import { repository, scratchFolder } from "../../support/world.js";

describe("a saved journal", () => {
  for (const version of migrations.map((_, index) => index + 1)) {
    it(`of format ${version} opens whole`, () => {
      const store = scratchFolder();
      const saved = new DatabaseSync(join(store, "journal.db"));
      saved.exec(readFileSync(join(repository, "test", "fixtures", `journal-${version}.sql`), "utf8"));
      saved.close();

      const journal = Journal.open(store);
      const runs = new Runs(store, journal, systemClock);
      const [cut, shipped] = listMissions(runs, 10);
      const [first, retry, unfinished] = [...shipped.runs, ...cut.runs].map((id) => runDetail(runs.get(id)));
      const applies = journal.appliesIn(["applied"]);
      const [schedules, leads] = [
        ["schedule", scheduleRecord],
        ["lead", leadRecord],
      ].map((kind) => new RecordStore(journal, ...kind).all);
      for (const id of [first.id, retry.id]) journal.setRetentionState(id, "closed");
      journal.forgetRuns(Number.MAX_SAFE_INTEGER, [retry.id]);
      const isRetriedRunKept = runs.has(first.id);
      journal.close();
      rmSync(store, { recursive: true });

      assert.ok(isRetriedRunKept);
      const childOf = (key) => first.children.find((child) => child.key === key);
      assert.deepEqual([shipped.title, shipped.state], ["Ship it", { round: 1 }]);
      assert.deepEqual(
        first.result.map(({ state }) => state),
        ["complete", "blocked"],
      );
      assert.equal(childOf("scout").output, "did map");
      assert.deepEqual(
        ["api.build", "site.build"].map((key) => childOf(key).handoff.state),
        ["applied", "ready"],
      );
      assert.deepEqual(
        retry.children.map(({ reusedFrom }) => reusedFrom),
        Array(5).fill(first.id),
      );
      assert.deepEqual(
        applies.map(({ state }) => state),
        ["applied"],
      );
      assert.deepEqual([unfinished.state, unfinished.children[0].attempt], ["running", 1]);
      assert.deepEqual(
        [
          schedules.map(({ timing }) => timing.expression),
          leads.map(({ duty, inbox }) => [duty, inbox.length]),
        ],
        version < 2 ? [[], []] : [["0 9 * * 1"], [["standing", 1]]],
      );
    });
  }
});
