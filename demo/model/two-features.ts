import type { ModelRequest, Reply, ToolCall } from "./server.ts";

// The scripted model's replies for the sample project's workflow. pi really executes the tool calls.

const label = "[scripted stand-in, not a model]";

const read = (path: string): ToolCall => ({ name: "read", args: { path } });
const write = (path: string, content: string): ToolCall => ({ name: "write", args: { path, content } });
const bash = (command: string): ToolCall => ({ name: "bash", args: { command } });
const edit = (path: string, ...pairs: [string, string][]): ToolCall => ({
  name: "edit",
  args: { path, edits: pairs.map(([oldText, newText]) => ({ oldText, newText })) },
});

const discountTest = `import assert from "node:assert/strict";
import { test } from "node:test";
import { total } from "../src/basket.js";

test("takes off a percentage, to the nearest cent", () => {
  assert.equal(total([{ name: "tea", price: 333, quantity: 1 }], 10), 300);
});
`;

const money = `const dollars = new Intl.NumberFormat("en-US", { style: "currency", currency: "USD" });

export function formatMoney(cents) {
  return dollars.format(cents / 100);
}
`;

const receiptTest = `import assert from "node:assert/strict";
import { test } from "node:test";
import { receipt } from "../src/receipt.js";

test("shows the total in dollars and cents", () => {
  assert.equal(receipt([{ name: "tea", price: 350, quantity: 2 }]), "2 x tea\\nTotal: $7.00");
});
`;

const scout: Reply[] = [
  { calls: [bash("git ls-files")] },
  { calls: [read("src/basket.js"), read("src/receipt.js")] },
  {
    text: `${label} src/basket.js adds up prices in cents, and src/receipt.js prints them. Tests use node:test.`,
  },
];

const discounts: Reply[] = [
  { calls: [read("src/basket.js")] },
  {
    calls: [
      edit(
        "src/basket.js",
        ["total(items) {\n  return items", "total(items, discountPercent = 0) {\n  const full = items"],
        [
          "item.quantity, 0);",
          "item.quantity, 0);\n  return Math.round(full * (1 - discountPercent / 100));",
        ],
      ),
      write("test/discount.test.js", discountTest),
    ],
  },
  { calls: [bash("node --test")] },
  { text: `${label} total() now takes a discount in percent, and has a test for it.` },
];

const formatting: Reply[] = [
  { calls: [write("src/money.js", money)] },
  {
    calls: [
      edit(
        "src/receipt.js",
        ['"./basket.js";', '"./basket.js";\nimport { formatMoney } from "./money.js";'],
        ["{total(items)}", "{formatMoney(total(items))}"],
      ),
      write("test/receipt.test.js", receiptTest),
    ],
  },
  { calls: [bash("node --test")] },
  { text: `${label} The receipt shows its total through the new formatMoney(), and has a test for it.` },
];

function review({ task, messages }: ModelRequest): Reply[] {
  const patches = messages.filter(({ role }) => role === "tool").map(({ text }) => text);
  const files = patches.flatMap((patch) => [...patch.matchAll(/^\+\+\+ b\/(.*)$/gm)].map(([, path]) => path));
  const verdict = new Set(files).size === files.length ? "No file is in both" : "They overlap";

  return [
    {
      calls: task
        .split("\n")
        .filter((line) => line.endsWith(".patch"))
        .map(read),
    },
    { text: `${label} I read ${patches.length} patches, which change ${files.join(", ")}. ${verdict}.` },
  ];
}

export function twoFeatures(request: ModelRequest): Reply {
  const parts: [string, Reply[]][] = [
    ["Map this project", scout],
    ["Let total() take", discounts],
    ["Show the receipt", formatting],
    ["Review these patches", review(request)],
  ];
  const replies = parts.find(([opening]) => request.task.startsWith(opening))?.[1];
  return replies?.[request.step] ?? { text: `${label} I only know the steps of the demo's workflow.` };
}
