// Bundles the source into dist/. The bundles contain all the code that runs, so the package needs no dependencies.
// `--debug` adds source maps.
import { createHash } from "node:crypto";
import { readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { build } from "esbuild";

const root = join(import.meta.dirname, "..");
const dist = join(root, "dist");
const scriptEngine = "src/orchestrator/adapters/script-engine";

const forNode = { platform: "node", target: "node22", format: "cjs" };

/** Imports VS Code's API once. Otherwise esbuild copies it for each importing file, which slows activation. */
const oneVscode = {
  name: "one-vscode",
  setup(plugin) {
    plugin.onResolve({ filter: /^vscode$/ }, ({ path, namespace }) =>
      namespace === "once" ? { path, external: true } : { path, namespace: "once" },
    );
    plugin.onLoad({ filter: /./, namespace: "once" }, () => ({ contents: 'export * from "vscode";' }));
  },
};

const programApart = {
  name: "program-apart",
  setup: (plugin) =>
    plugin.onResolve({ filter: /program\.ts$/ }, () => ({ path: "./program.cjs", external: true })),
};

const bundles = {
  "extension.cjs": { ...forNode, entry: "src/extension.ts", plugins: [oneVscode] },
  "host-thread.cjs": { ...forNode, entry: "src/host-thread.ts" },
  "board.js": { entry: "src/views/board/page/main.tsx", target: "es2023", format: "iife", minify: true },
  "board.css": { entry: "src/views/board/page/board.css", loader: { ".ttf": "dataurl" } },
  // This entry must load on an old Node, so that it can tell the user to upgrade Node.
  "cli.cjs": {
    ...forNode,
    entry: "src/cli/main.ts",
    target: "node18",
    supported: { "dynamic-import": false },
    plugins: [programApart],
  },
  "program.cjs": { ...forNode, entry: "src/cli/program.ts", define: { "import.meta.dirname": "__dirname" } },
  "launcher.cjs": { ...forNode, entry: "src/pi/launcher.ts" },
  // These bundles end in .ts so that pi compiles them, and resolves their imports to its own libraries. pi leaves
  // JavaScript files to Node, which may find another copy of those libraries.
  "child-entry.ts": {
    ...forNode,
    entry: "src/pi/child-entry.ts",
    format: "esm",
    external: ["@earendil-works/pi-ai"],
  },
  "warm-entry.ts": {
    ...forNode,
    entry: "src/pi/warm-entry.ts",
    format: "esm",
    external: ["@earendil-works/*"],
  },
  "lead-entry.mjs": { ...forNode, entry: "src/pi/lead-entry.ts", format: "esm" },
  "inside-pi.cjs": { ...forNode, entry: "src/pi/index.ts" },
  "script-thread.cjs": { ...forNode, entry: `${scriptEngine}/thread.ts` },
  "prelude.js": {
    entry: `${scriptEngine}/prelude/index.ts`,
    target: "es2023",
    format: "iife",
    globalName: "prelude",
  },
};

rmSync(dist, { recursive: true, force: true });

const results = await Promise.all(
  Object.entries(bundles).map(([name, { entry, ...options }]) =>
    build({
      absWorkingDir: root,
      entryPoints: [entry],
      outfile: join(dist, name),
      bundle: true,
      metafile: true,
      // Identifiers are not minified, so that stack traces in bug reports are readable.
      minifyWhitespace: true,
      minifySyntax: true,
      lineLimit: 200,
      ...(process.argv.includes("--debug") && {
        sourcemap: "inline",
        sourceRoot: `${dist}/`,
        minifySyntax: false,
      }),
      legalComments: "none",
      logLevel: "warning",
      ...options,
    }),
  ),
);

writeFileSync(join(dist, "THIRD-PARTY-NOTICES.txt"), notices(results));
writeFileSync(join(dist, "build-id"), buildId());

function notices(results) {
  const inputs = results.flatMap(({ metafile }) => Object.keys(metafile.inputs));
  const folders = new Set(
    inputs.flatMap((path) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(path)?.[0] ?? []),
  );

  const sections = [...folders].sort().map((folder) => {
    const { name, version, license } = JSON.parse(readFileSync(join(root, folder, "package.json"), "utf8"));
    const texts = readdirSync(join(root, folder))
      .filter((file) => /^licen[sc]e/i.test(file))
      .map((file) => readFileSync(join(root, folder, file), "utf8"));
    return [`${name} ${version} (${license})`, ...texts].join("\n\n");
  });
  return sections.join(`\n${"-".repeat(80)}\n`);
}

/** Returns the name of this build's copy in the store. Two different builds of one version get different names. */
function buildId() {
  const hash = createHash("sha256");
  const paths = ["dist", "resources"].flatMap((part) =>
    readdirSync(join(root, part), { recursive: true }).map((path) => join(part, path)),
  );
  for (const path of paths.sort()) {
    if (statSync(join(root, path)).isFile()) hash.update(path).update(readFileSync(join(root, path)));
  }

  const { version } = JSON.parse(readFileSync(join(root, "package.json"), "utf8"));
  return `${version}-${hash.digest("hex").slice(0, 8)}`;
}
