// npm runs this before it packs, and when it installs from a git URL.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { ensurePackages, root } from "./toolchain.js";

// A global install from git does not install the development dependencies that the build needs.
if (!existsSync(join(root, "node_modules", "esbuild"))) ensurePackages();
await import("./build.js");
