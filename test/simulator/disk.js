import childProcess from "node:child_process";
import fs from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import consumers from "node:stream/consumers";

// The orchestrator uses real files and real git in the simulator. Their asynchronous functions would finish in an
// order that no seed controls, so each is replaced by its synchronous twin, which the simulated host runs as an effect.

const nothing = Buffer.alloc(0);
const writers = /^(mkdir|mkdtemp|writeFile|write|rename|copyFile|link|symlink|cp)$/;

const promised = [
  ...[
    "access",
    "chmod",
    "copyFile",
    "cp",
    "link",
    "lstat",
    "mkdir",
    "mkdtemp",
    "readFile",
    "readdir",
    "readlink",
  ],
  ...["realpath", "rename", "rm", "rmdir", "stat", "symlink", "unlink", "utimes", "writeFile"],
];
/** Streams and write-file-atomic use these. */
const withCallback = [
  "chmod",
  "chown",
  "close",
  "fsync",
  "open",
  "read",
  "realpath",
  "rename",
  "stat",
  "unlink",
  "write",
];

/**
 * `perform(name, effect, { needsSpace })` must run the effect and return a promise of its result. Returns a function
 * that puts the real functions back.
 */
export function interceptDisk(perform) {
  const originals = [];
  const replace = (object, name, value) => {
    originals.push([object, name, object[name]]);
    object[name] = value;
  };
  const descriptors = new Set();

  const call = (name, ...args) =>
    perform(
      name,
      () => {
        const result = fs[`${name}Sync`](...args);
        if (name === "open") descriptors.add(result);
        if (name === "close") descriptors.delete(args[0]);
        return result;
      },
      { needsSpace: writers.test(name) },
    );

  for (const name of promised) replace(fs.promises, name, (...args) => call(name, ...args));
  for (const name of withCallback) {
    replace(fs, name, (...args) => {
      const callback = args.pop();
      call(name, ...args).then((result) => callback(null, result, args[1]), callback);
    });
  }
  replace(fs, "writev", undefined);
  // The real one goes through a Blob, which takes a turn of the real event loop.
  replace(consumers, "buffer", async (stream) => Buffer.concat(await Array.fromAsync(stream)));

  replace(fs.promises, "open", async (...args) => {
    const fd = await call("open", ...args);
    return {
      stat: () => call("fstat", fd),
      sync: () => call("fsync", fd),
      close: () => call("close", fd),
      read: async (buffer, options) => ({ buffer, bytesRead: await call("read", fd, buffer, options) }),
    };
  });
  replace(childProcess, "execFile", (file, args, options, callback) => ({
    stdin: {
      on: () => ({
        end(input) {
          const run = () =>
            childProcess.spawnSync(file, args, { ...options, input: Buffer.from(input ?? "") });
          perform("git", run, {}).then(
            ({ status, stdout, stderr }) =>
              callback(status === 0 ? null : { code: status }, stdout ?? nothing, stderr ?? nothing),
            (error) => callback({ code: 128 }, nothing, Buffer.from(error.message)),
          );
        },
      }),
    },
  }));
  syncBuiltinESMExports();

  return () => {
    for (const [object, name, value] of originals) object[name] = value;
    syncBuiltinESMExports();
    // A host that crashed has left these open.
    for (const fd of descriptors) fs.closeSync(fd);
  };
}
