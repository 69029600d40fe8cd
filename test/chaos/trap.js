import { chmodSync, existsSync, rmSync, writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { onPath } from "../../scripts/toolchain.js";
import { eventually } from "../support/processes.js";
import { writeFiles } from "../support/world.js";

/** The git commands at which a host can be caught in each phase. */
export const phases = {
  allocation: ["worktree", "--reset", "status"],
  capture: ["--update", "commit-tree", "--patch", "--cached"],
};

/** A `git` ahead of the real one that, once armed, kills the host which runs a given command. That git then runs on. */
export class Trap {
  constructor(world) {
    this.armed = join(world.home, "trap", "armed");
    writeFiles(world.home, {
      "trap/git": `#!/bin/sh
        case "$PI_LANES_OWNER $* " in *.worktree*" $(cat ${this.armed} 2>/dev/null || echo none) "*)
          rm ${this.armed} 2>/dev/null && kill -9 $PPID
        esac
        exec ${onPath("git")} "$@"`,
    });
    chmodSync(join(world.home, "trap", "git"), 0o755);
    world.env.PATH = `${join(world.home, "trap")}${delimiter}${world.env.PATH}`;
  }

  /** Returns whether it was sprung before `isTooLate`. */
  async spring(word, isTooLate) {
    writeFileSync(this.armed, word);
    await eventually("the trap is sprung", () => !existsSync(this.armed) || isTooLate(), 120_000);

    const isSprung = !existsSync(this.armed);
    rmSync(this.armed, { force: true });
    return isSprung;
  }
}
