import { total } from "./basket.js";

export function receipt(items) {
  const lines = items.map((item) => `${item.quantity} x ${item.name}`);
  return [...lines, `Total: ${total(items)}`].join("\n");
}
