import assert from "node:assert/strict";
import { appendFileSync, existsSync, readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { copySampleProject } from "../../demo/prepare.ts";
import { inEditor, succeeds, themes } from "../support/editor.js";
import { ask } from "../support/lead.js";
import { bash, call, Gate, handIn, lastSaid, say, write } from "../support/model.js";
import { eventually } from "../support/processes.js";
import { repository, writeFiles } from "../support/world.js";

const axeSource = readFileSync(createRequire(import.meta.url).resolve("axe-core/axe.min.js"), "utf8");

/** Each would fetch, link, draw or recolour if it were read as anything but text. */
const markup =
  "<img src=x onerror=alert(1)> ![i](data:image/png;base64,AAAA) [go](command:workbench.action.quit) \u001b[31m$(bug)";
const asShown = markup.replace("\u001b[31m", "");

describe("the cockpit", () => {
  let world;
  let editor;
  inEditor({}, (...given) => {
    [world, editor] = given;
  });

  const stage = (name) => editor.board.getByRole("option", { name });
  const statusItem = () => editor.page.locator('.statusbar-item[id$="piLanes.status"]');
  const line = (text) => editor.page.locator(".editor-instance .view-line", { hasText: text }).first();

  async function violations() {
    const found = await editor.board.locator("body").evaluate(async (_body, source) => {
      // The debugger is not bound by the page's policy.
      // biome-ignore lint/security/noGlobalEval: see above
      if (!window.axe) eval(source);
      return (await window.axe.run()).violations;
    }, axeSource);
    return found.flatMap(({ id, nodes }) =>
      nodes.map(({ target, failureSummary }) => `${id} at ${target}: ${failureSummary}`),
    );
  }

  describe("with a run that is busy, has failed in part and asks twice", () => {
    const busy = new Gate();
    let id;

    before(async () => {
      const interview = {
        questions: [{ question: "Which store?", options: ["SQLite", markup] }, "Its name?"],
      };
      world.model.on(
        "api",
        { ...write(`${asShown.replaceAll("/", "")}.txt`, "x"), text: `## Plan\n\n**bold** ${markup}` },
        say("Built."),
      );
      world.model.on("check", { status: 401, error: markup });
      world.model.on("site", ask("Details", { reason: "interview_request", interview }), (request) =>
        say(lastSaid(request)),
      );
      world.model.on("docs", ask(markup), (request) => say(lastSaid(request)));
      world.model.on("map", bash("echo first step"), busy.before(bash("echo second step")), (request) =>
        say(`Heard: ${lastSaid(request)}`),
      );

      await editor.icon.click();
      await editor.row("Library", "Workflows").waitFor();
      const script = `await Promise.all([
        runs.lanes([{ key: "api", stages: [
          { key: "build", agent: "worker", task: "api", worktree: true, label: ${JSON.stringify(markup)} },
          { key: "check", agent: "reviewer", task: "check" },
        ] }]),
        runs.all(["site", "docs", "map"].map((key) => ({ key, agent: "worker", task: key }))),
      ]);`;
      id = await world.start(script);
      await world.until(
        id,
        ({ children }) =>
          children.filter(({ state }) => state === "paused" || state === "failed").length === 3,
      );
      await busy.reached;
    });

    it("counts what needs the person on its icon and in the status bar", async () => {
      await statusItem().filter({ hasText: /1\s+2/ }).waitFor();
      await editor.page
        .locator('.activitybar .action-item:has([aria-label^="Pi Lanes"]) .badge-content', { hasText: "3" })
        .waitFor();
      await editor.notification(/asks|questions wait/).waitFor();
      await editor.row("Runs", /^Question: Details/).waitFor();
      await editor.screenshot("cockpit-1-sidebar");
    });

    it("shows its lanes on a board, by keyboard too, with all text as text", async () => {
      await editor.act(editor.row("Runs", /^flow: /), "Show Board");
      await stage(/^site asks a question/)
        .and(editor.board.locator("[aria-selected=true]"))
        .waitFor();
      await editor.board.getByRole("listbox").press("Home");

      const transcript = editor.board.getByRole("log");
      await transcript.locator("strong", { hasText: "bold" }).waitFor();
      await transcript.locator("summary").click();
      await transcript.locator("pre", { hasText: "Successfully wrote" }).waitFor();
      assert.equal(await editor.board.locator("h2").innerText(), `${asShown.slice(0, 79)}…`);
      assert.ok((await transcript.innerText()).includes(asShown));

      await editor.board.getByRole("listbox").press("ArrowDown");
      await editor.board.locator(".remark.error", { hasText: "onerror" }).first().waitFor();
      assert.equal(await editor.board.locator("a, img").count(), 0);

      await editor.row("Handoffs", "api: 1 file").locator(".monaco-tl-twistie").click();
      await editor.row("Handoffs", /onerror.*added/).hover();
      await editor.page.locator(".monaco-hover", { hasText: "onerror" }).waitFor();
      assert.equal(
        await editor.page
          .locator(
            ":is(.sidebar .monaco-list, .monaco-hover, .notifications-toasts) :is(a[href], img, .codicon-bug)",
          )
          .count(),
        0,
      );
    });

    it("passes axe in each theme, and fits a phone's width", async () => {
      await editor.clearNotifications();
      for (const [name, theme] of Object.entries(themes)) {
        await editor.setTheme(...theme);
        await editor.board.locator(`body[data-vscode-theme-name="${theme[0]}"]`).waitFor();

        for (const [child, sign] of [
          [/^check/, ".remark"],
          [/^site/, "fieldset"],
        ]) {
          await stage(child).click();
          await editor.board.locator(`.child ${sign}`).first().waitFor();
          assert.deepEqual(await violations(), [], name);
        }
      }

      await editor.command("View: Toggle Primary Side Bar Visibility");
      await editor.page.setViewportSize({ width: 448, height: 860 });
      const widths = () =>
        editor.board.locator("main").evaluate(({ clientWidth, scrollWidth }) => [clientWidth, scrollWidth]);
      await eventually("the board is narrow", async () => (await widths())[0] <= 400);
      assert.equal(new Set(await widths()).size, 1);
      await editor.screenshot("cockpit-2-phone");
      await editor.page.setViewportSize({ width: 1400, height: 860 });
    });

    it("keeps the board and a half-written answer through a reload, and merges the questions into one notification", async () => {
      const other = editor.board.getByPlaceholder("Something else");
      await other.fill("Redis");
      await editor.board.getByRole("radio", { name: "SQLite" }).check();
      assert.equal(await other.inputValue(), "");
      await editor.reload();
      await editor.notification("2 questions wait for an answer: site, docs").waitFor();
      await editor.clearNotifications();

      await editor.board.getByRole("textbox", { name: "Its name?" }).fill("basket.db");
      await editor.board.getByRole("button", { name: "Answer" }).click();
      await editor.board
        .getByRole("log")
        .getByText(/SQLite.*basket\.db/s)
        .last()
        .waitFor();
      await stage(/^site complete/).waitFor();

      await statusItem().filter({ hasText: /1\s+1/ }).click();
      await editor.pick("docs");
      await editor.answer("docs asks", "Yes");
      await stage(/^docs complete/).waitFor();
    });

    it("steers from the board, shows the transcript as it grows, and opens a long one at its end", async () => {
      await stage(/^map/).click();
      await editor.board.locator("summary", { hasText: "echo first step" }).waitFor();
      await editor.board.getByRole("textbox").fill("Be brief");
      await editor.board.getByRole("textbox").press("Enter");
      await editor.board.getByRole("status").getByText("Sent.").waitFor();
      busy.open();

      await editor.board.locator("summary", { hasText: "echo second step" }).waitFor();
      await editor.board
        .locator("h3:text-is('Result') + .markdown", { hasText: "Heard: Be brief" })
        .waitFor();

      const { children } = await world.json("status", id);
      const entry = (_, index) =>
        `${JSON.stringify({ type: "message", message: { role: "user", content: `line ${index}.` } })}\n`;
      appendFileSync(
        children.find(({ key }) => key === "map").sessionFile,
        Array.from({ length: 100 }, entry).join(""),
      );
      await editor.board.getByText("line 99.").waitFor();
      assert.equal(await editor.board.getByText("line 0.").count(), 0);
      await editor.board.getByRole("button", { name: "Show earlier" }).click();
      await editor.board.getByText("line 0.").waitFor();
    });
  });

  describe("after that", () => {
    it("makes a workflow, helps to write it, and runs it from its lens", async () => {
      const { page } = editor;
      await editor.command("View: Close All Editors");
      await editor.command("Pi Lanes: Focus on Library View");
      await editor.command("Pi Lanes: New Workflow");
      await editor.answer("New Workflow", "ship");
      await line("work.output").click();
      await page.keyboard.press("ControlOrMeta+End");

      const suggestion = (name) =>
        page.locator(".suggest-widget .monaco-list-row", { hasText: name }).first();
      await page.keyboard.type("runs.");
      await suggestion("lanes").waitFor();
      await page.keyboard.press("Escape");
      await page.keyboard.insertText('run("x", { worktre: 1, agent: ');
      await page.keyboard.type('"');
      await suggestion("reviewer").waitFor();
      await page.keyboard.press("Escape");

      await page.locator(".codelens-decoration a", { hasText: "Validate" }).click();
      await editor
        .notification('1 error. Pi Lanes has no param "worktre". Did you mean "worktree"?')
        .waitFor();
      await page.locator(".squiggly-error").first().waitFor();
      await editor.screenshot("cockpit-3-authoring");

      await editor.command("File: Revert File");
      await page.locator(".squiggly-error").waitFor({ state: "detached" });
      await line("const map").getByText("agent").hover();
      await page.locator(".monaco-hover", { hasText: "The agent that does the task." }).waitFor();
      // JavaScript's own hover is there too, so its checker has seen the top-level await and return.
      await page.locator(".monaco-hover", { hasText: "(property) agent" }).waitFor();
      await page.getByRole("button", { name: "No Problems" }).waitFor();

      await page.locator(".codelens-decoration a", { hasText: "Run" }).click();
      await editor.answer("ship (1/1)", "refunds");
      await editor.notification("ship (complete").waitFor();
    });

    it("lists the library as its files change, and makes and runs an agent from there", async () => {
      await editor.clearNotifications();
      await editor.row("Library", "ship: workflow").waitFor();
      writeFiles(world.agentDirectory, {
        "prompts/explain.md": `---\ndescription: ${JSON.stringify(markup)}\n---\nExplain $1`,
      });
      await editor.row("Library", /explain: template.*onerror/).click();
      await line("Explain").waitFor();

      await editor.row("Library", "Workflows").click();
      await editor.act(editor.row("Library", "Agents"), "New Agent");
      await editor.pick("For all my projects");
      await editor.answer("New Agent", "auditor");
      await line("specialist").waitFor();
      await editor.act(editor.row("Library", "auditor: agent"), "Run");
      await editor.answer("Task for auditor", "Audit it");
      await editor.notification("auditor (complete").waitFor();
      await editor.screenshot("cockpit-4-library");
      assert.match(world.model.requestsFor("Audit it")[0].system, /^You are a specialist/);
    });

    it("asks about a selection, with an agent that can only read", async () => {
      world.model.on("Why cents?", say("To avoid rounding."));
      await editor.openFile("basket.js");
      await editor.page.keyboard.press("Shift+ArrowDown");
      await editor.command("Pi Lanes: Ask About Selection");
      await editor.answer("Ask About Selection", "Why cents?");
      await editor.board.getByText("To avoid rounding.").waitFor();

      const [{ task, tools }] = world.model.requestsFor("Why cents?");
      assert.match(
        task,
        /src\/basket\.js, lines 1 to 1:\n\n```javascript\n\/\*\* Prices are in cents\. \*\/\n```$/,
      );
      assert.ok(!tools.includes("bash") && !tools.includes("edit"));
    });

    it("runs tasks in lanes with no script, in the second folder of a workspace", async () => {
      const other = join(world.home, "other");
      await copySampleProject(join(repository, "demo"), other);
      writeFiles(world.home, { "both.code-workspace": { folders: [{ path: world.root }, { path: other }] } });
      world.model.on("Add", (request) =>
        request.step === 0 ? call("write", { path: `${request.task}.txt`, content: "x" }) : say("Added."),
      );
      world.model.on("Review the changes", handIn({ verdict: "ok", findings: [] }));

      // In a browser, VS Code first shows a workspace from its cache, and now and then misses the file that follows.
      await eventually("the workspace has its folders", async () => {
        await editor.openWindow({ workspace: join(world.home, "both.code-workspace") });
        const shown = editor.page
          .getByRole("treeitem", { name: "other" })
          .first()
          .waitFor({ timeout: 10_000 });
        return succeeds(shown);
      });
      await editor.command("Pi Lanes: Run Tasks in Parallel Lanes");
      await editor.pick("other");
      for (const [index, task] of ["Add refunds", "Add invoices", ""].entries())
        await editor.answer(`task ${index + 1}`, task);
      await editor.pick("Build and review each");

      await editor.notification("2 handoffs to review").waitFor();
      await editor.act(editor.row("Handoffs", "1-add-refunds: 1 file"), "Apply");
      await editor.notification("Applied 1-add-refunds").waitFor();
      await editor.screenshot("cockpit-5-workspace");
      assert.deepEqual(
        [other, world.root].map((root) => existsSync(join(root, "Add refunds.txt"))),
        [true, false],
      );
    });
  });
});
