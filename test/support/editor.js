import { join } from "node:path";
import { chromium } from "playwright-core";
import { serveEditor } from "../../scripts/code-server.js";
import { ensureChromium, tools } from "../../scripts/toolchain.js";
import { eventually, signal } from "./processes.js";
import { eachInWorld } from "./world.js";

/** The real VS Code, with the packed extension installed, driven through a browser. */
export class Editor {
  static async serve(world, { settings, install } = {}) {
    const editor = new Editor();
    editor.world = world;
    editor.server = await serveEditor({
      profile: join(world.home, "editor"),
      env: world.env,
      install,
      settings: {
        "workbench.colorTheme": "Default Dark Modern",
        "terminal.integrated.gpuAcceleration": "off",
        "git.openRepositoryInParentFolders": "never",
        ...settings,
      },
    });

    editor.browser = await chromium.launch({ executablePath: ensureChromium() });
    await editor.newPage();
    return editor;
  }

  static async open(world, options) {
    const editor = await Editor.serve(world, options);
    await editor.openWindow();
    return editor;
  }

  async newPage() {
    this.page = await this.browser.newPage({ viewport: { width: 1400, height: 860 } });
    this.page.setDefaultTimeout(60_000);
  }

  async openWindow(query = {}) {
    await this.page.goto(`${this.server.url}/?${new URLSearchParams({ folder: this.world.root, ...query })}`);
    if (!query.payload)
      await this.page.locator('.activitybar a.action-label[aria-label^="Pi Lanes"]').waitFor();
  }

  /** Runs a command by its title in the palette. */
  async command(title) {
    const input = this.page.locator(".quick-input-widget input");

    // A terminal or a view that is just opening can take the focus, which closes the palette.
    await eventually(`the palette runs ${title}`, async () => {
      try {
        await this.page.keyboard.press("F1");
        await input.fill(`>${title}`, { timeout: 3000 });
        await this.#quickPickRow(title).click({ timeout: 3000 });
        return true;
      } catch {
        return false;
      }
    });
  }

  async pick(label) {
    await this.#quickPickRow(label).click();
  }

  async answer(title, text) {
    await this.page.locator(".quick-input-title", { hasText: title }).waitFor();
    await this.page.locator(".quick-input-widget input").fill(text);
    await this.page.keyboard.press("Enter");
  }

  #quickPickRow(text) {
    return this.page.locator(".quick-input-widget .monaco-list-row", { hasText: text }).first();
  }

  /** A row of the Runs or Handoffs tree, by its label or tooltip. */
  row(view, name) {
    const pane = this.page.locator(".sidebar .pane", {
      has: this.page.locator(`.pane-header h3:text-is("${view}")`),
    });
    return pane.getByRole("treeitem", { name }).first();
  }

  /** Clicks one of a row's inline actions. */
  async act(row, title) {
    await row.hover();
    await row.getByRole("button", { name: title, exact: true }).click();
  }

  notification(text) {
    return this.page.locator(".notification-list-item", { hasText: text }).first();
  }

  terminalShowing(text) {
    return this.page.locator(".terminal-wrapper.active .xterm-rows", { hasText: text });
  }

  /** For a person to look at. No test compares them. */
  async screenshot(name) {
    await this.page.screenshot({ path: join(tools, "screenshots", `${name}.png`) });
  }

  /** Resolves once VS Code and all of its helper processes are gone. */
  async close() {
    await this.browser.close();
    this.server.stop();

    const isEditor = ({ command }) => command.includes("code-server/") && !command.includes("cli.cjs");
    await eventually("VS Code is gone", () => {
      const left = this.world.processes().filter(isEditor);
      for (const { pid } of left) signal(pid, "SIGKILL");
      return left.length === 0;
    });
  }
}

/** Gives each test of a suite its own world, with VS Code open on the project. */
export function eachInEditor(settings, receive) {
  let editor;

  // Mocha runs these hooks in order, and the editor must close before its world does.
  afterEach(async function () {
    if (this.currentTest.state !== "passed")
      await editor?.screenshot(`failed-${this.currentTest.title.slice(0, 40)}`);
    await editor?.close();
  });
  eachInWorld(async (world) => {
    editor = await Editor.open(world, { settings });
    receive(world, editor);
  });
}
