import assert from "node:assert/strict";
import { test } from "node:test";
import { total } from "../src/basket.js";

test("adds up the items", () => {
  assert.equal(total([{ name: "tea", price: 350, quantity: 2 }]), 700);
});
