// npm runs this before it packs, and when it installs from a git URL.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { ensurePackages, root } from "./toolchain.js";

// A global install from git does not give this script its development dependencies.
if (!existsSync(join(root, "node_modules", "esbuild"))) ensurePackages();
await import("./build.js");
