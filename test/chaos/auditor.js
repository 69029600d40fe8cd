import { existsSync, globSync, readFileSync } from "node:fs";
import { basename, join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { lettersToLeads } from "../support/lead.js";
import { eventually } from "../support/processes.js";
import {
  filesInAll,
  filesOf,
  handoffs,
  personsAnswer,
  resultFor,
  sessionsInAll,
  steerText,
} from "./workload.js";

export const faultKinds = [
  "lost results",
  "finished children run again",
  "messages or gates repeated",
  "two writers",
  "half-made applies",
  "leaks",
];

/** Judges a run by pi's session files, git and the process table, and not by what the journal claims. */
export class Auditor {
  faults = [];
  /** How often a person has had a lost gate run again. */
  gateReruns = 0;
  #world;
  #finished = new Set();

  constructor(world) {
    this.#world = world;
  }

  /** A child has finished once its answer is in its session file. To be called after each kill. */
  noteFinished() {
    for (const file of this.#sessions()) {
      const answers = readFileSync(file, "utf8").matchAll(
        /(?:"text":|"details":\{"value":)"answer of ([\w-]+)"/g,
      );
      for (const [, key] of answers) this.#finished.add(key);
    }
  }

  /** To be called as each request reaches the model. */
  checkRequest(key) {
    this.noteFinished();
    if (this.#finished.has(key)) this.#fault("finished children run again", key);

    // The mark is "<child>.<attempt>". A pi that is starting a tool shows twice, with the same mark.
    const attempts = [...new Set(this.#world.pis().map(({ owner }) => owner))];
    if (new Set(attempts.map((owner) => owner.split(".")[0])).size < attempts.length)
      this.#fault("two writers", `alive at once: ${attempts}`);
  }

  /** To be called with how the lead's last process came out. */
  checkLead({ failed, stderr }) {
    if (failed) this.#fault("lost results", `the lead failed: ${stderr}`);

    const messages = lettersToLeads(this.#world);
    for (const [what, pattern] of Object.entries({
      results: /^Run \w+ .*: complete/,
      questions: /waits for an answer/,
    }))
      this.#checkOnce(messages.filter((text) => pattern.test(text)).length, `${what} for the lead`);
  }

  #checkOnce(times, what) {
    if (times !== 1)
      this.#fault(times === 0 ? "lost results" : "messages or gates repeated", `${times} ${what}`);
  }

  async checkEnd(run) {
    await this.#checkResults(run);
    this.#checkSessions();
    await this.#checkLeaks(run);
  }

  /** The checkout must have all of the handoffs or none, and the journal must agree. Gives which. */
  async checkLanding(id) {
    const changed = (await this.#world.git("status", "--porcelain")).split("\n").filter(Boolean).length;
    const run = await this.#world.json("status", id);
    const applied = run.children.filter(({ handoff }) => handoff?.state === "applied").length;

    const isWhole = changed === filesInAll && applied === Object.keys(handoffs).length;
    if (!isWhole && changed + applied > 0)
      this.#fault("half-made applies", `${changed} files, ${applied} handoffs`);
    await this.#checkLeaks(run);
    return isWhole;
  }

  async #checkResults({ id, result, error, log }) {
    if (log.length !== 1) this.#fault("lost results", `the race had ${log.length} winners`);
    if (!isDeepStrictEqual(result, resultFor(log[0]?.value)))
      this.#fault("lost results", error ?? JSON.stringify(result));

    for (const [name, tasks] of Object.entries(handoffs)) {
      const { stdout } = await this.#world.cli("diff", id, name);
      for (const file of tasks.flatMap(filesOf))
        if (!stdout.includes(`+++ b/${file}`)) this.#fault("lost results", `${file} is not in the patch`);
    }

    const sessions = this.#sessions().map((file) => readFileSync(file, "utf8"));
    if (sessions.length > sessionsInAll)
      this.#fault("finished children run again", `${sessions.length} sessions`);

    const told = { steers: steerText, answers: personsAnswer, "nested results": "\\nanswer of nested" };
    for (const [what, text] of Object.entries(told))
      this.#checkOnce(sessions.join().split(text).length - 1, what);

    const gateLog = join(this.#world.home, "gates");
    const gates = existsSync(gateLog) ? readFileSync(gateLog, "utf8").split("ran").length - 1 : 0;
    if (gates === 0 || gates > 1 + this.gateReruns) this.#checkOnce(gates, "gates");
  }

  /** Two processes on one session file fork its history. */
  #checkSessions() {
    for (const file of this.#sessions()) {
      const parents = [...readFileSync(file, "utf8").matchAll(/"parentId":"(\w+)".*\}$/gm)].map(
        ([, id]) => id,
      );
      if (new Set(parents).size < parents.length) this.#fault("two writers", `a fork in ${file}`);
    }
  }

  async #checkLeaks({ children }) {
    const world = this.#world;
    await eventually("nothing runs", () => world.processes().length === 0, 20_000).catch(() => {
      for (const { command } of world.processes()) this.#fault("leaks", `the process ${command}`);
    });

    const kept = children.flatMap(({ handoff }) =>
      handoff?.state === "ready" && handoff.worktreePath ? basename(handoff.worktreePath) : [],
    );
    const found = {
      folder: globSync(join(world.store, "worktrees", "*")),
      "worktree entry": globSync(join(world.root, ".git", "worktrees", "*")),
      branch: (await world.git("for-each-ref", "--format=%(refname)", "refs/heads/pi-lanes")).split("\n"),
    };
    for (const [kind, paths] of Object.entries(found))
      for (const path of paths)
        if (path && !kept.includes(basename(path))) this.#fault("leaks", `the ${kind} ${path}`);
  }

  #sessions() {
    return globSync(join(this.#world.store, "runs", "*", "children", "*", "session.jsonl")).filter(
      existsSync,
    );
  }

  #fault(kind, detail) {
    this.faults.push({ kind, detail });
  }
}
