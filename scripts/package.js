// `npm run package`: builds the extension's .vsix.
import { ensureBuilt, ensureNode } from "./toolchain.js";

await ensureNode();
ensureBuilt();

const { packExtension, vsix } = await import("./code-server.js");
await packExtension();
console.log(vsix);
