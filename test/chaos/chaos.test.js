import assert from "node:assert/strict";
import { playRound } from "./round.js";

describe("chaos", () => {
  for (const seed of [1, 2]) {
    it(`loses, repeats and leaks nothing with seed ${seed}`, async () => {
      const { kills, refused, faults } = await playRound(seed, 5);

      assert.deepEqual(faults, []);
      assert.ok(kills.length >= 4, `only ${kills.length} kills`);
      assert.ok(refused > 0, "the provider never failed");
    });
  }
});
