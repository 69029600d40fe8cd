import { join } from "node:path";
import { chromium } from "playwright-core";
import { serveEditor } from "../../scripts/code-server.js";
import { ensureChromium, tools } from "../../scripts/toolchain.js";
import { eventually, signal } from "./processes.js";
import { World } from "./world.js";

export const themes = {
  light: ["Light Modern", "vs"],
  contrast: ["Dark High Contrast", "hc-black"],
  dark: ["Dark Modern", "vs-dark"],
};

/** For a click or a wait that is tried again if it times out. */
export function succeeds(action) {
  return action.then(
    () => true,
    () => false,
  );
}

/** The real VS Code, with the packed extension installed, driven through a browser. */
export class Editor {
  static async serve(world, { settings, ...options } = {}) {
    const editor = new Editor();
    editor.world = world;
    editor.server = await serveEditor({
      profile: join(world.home, "editor"),
      // They are for our Node, and VS Code brings its own.
      env: { ...world.env, NODE_OPTIONS: undefined },
      ...options,
      settings: {
        "workbench.colorTheme": "Default Dark Modern",
        "terminal.integrated.gpuAcceleration": "off",
        "git.enabled": false,
        "files.autoSave": "off",
        "editor.cursorBlinking": "solid",
        "editor.minimap.enabled": false,
        "workbench.reduceMotion": "on",
        // An editor that is slow to open takes the focus late.
        "workbench.quickOpen.closeOnFocusLost": false,
        "typescript.tsserver.useSyntaxServer": "never",
        "typescript.disableAutomaticTypeAcquisition": true,
        ...settings,
      },
    });

    editor.browser = await chromium.launch({
      executablePath: ensureChromium(),
      // Or it would emulate a graphics card.
      args: ["--disable-gpu", "--disable-software-rasterizer"],
    });
    editor.context = await editor.browser.newContext({ viewport: { width: 1400, height: 860 } });
    // With no graphics card, a spinner or a blinking cursor keeps a core busy.
    await editor.context.addInitScript(() => {
      const sheet = new CSSStyleSheet();
      sheet.replaceSync("*, ::before { animation: none !important; transition: none !important; }");
      document.adoptedStyleSheets = [sheet];
    });
    await editor.newPage();
    return editor;
  }

  static async open(world, options) {
    const editor = await Editor.serve(world, options);
    await editor.openWindow();
    return editor;
  }

  async newPage() {
    this.page = await this.context.newPage();
    this.page.setDefaultTimeout(Number(process.env.EDITOR_TIMEOUT_MS ?? 60_000));
  }

  async openWindow(query = {}) {
    await this.visit({ ...(!query.workspace && { folder: this.world.root }), ...query });
    if (!query.payload) await this.icon.waitFor();
  }

  async visit(query) {
    await this.page.goto(`${this.server.url}/?${new URLSearchParams(query)}`);
  }

  /** Ours, in the activity bar. */
  get icon() {
    return this.page.locator('.activitybar a.action-label[aria-label^="Pi Lanes"]');
  }

  /** The page of the board that was opened last. */
  get board() {
    return this.page
      .frameLocator('iframe.webview.ready[src*="pi-lanes"]')
      .last()
      .frameLocator("#active-frame");
  }

  /** `kind` is the class that VS Code gives the workbench for it. */
  async setTheme(name, kind) {
    await this.command("Preferences: Color Theme");
    await this.page.getByPlaceholder(/Select Color Theme/).fill(name);
    await this.pick(name);
    await this.page.locator(`.monaco-workbench.${kind}`).waitFor();
  }

  /** Runs a command by its title in the palette. */
  async command(title) {
    const input = this.page.locator(".quick-input-widget input");

    // A terminal or a view that is just opening can take the focus, and the key with it.
    await eventually(`the palette runs ${title}`, async () => {
      try {
        await this.page.keyboard.press("F1");
        await input.fill(`>${title}`, { timeout: 3000 });
        await this.#quickPickRow(title).click({ timeout: 3000 });
        return true;
      } catch {
        // A palette that opened before the command was registered never shows it. The key must not reach a pi.
        await succeeds(input.press("Escape", { timeout: 500 }));
        return false;
      }
    });
  }

  async pick(label) {
    // The tooltip of the row under the mouse could cover the others.
    await this.page.mouse.move(0, 0);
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

  /** A row of one of our trees, by its label or tooltip. */
  row(view, name) {
    const pane = this.page.locator(".sidebar .pane", {
      has: this.page.locator(`.pane-header h3:text-is("${view}")`),
    });
    return pane.getByRole("treeitem", { name }).first();
  }

  /** Clicks one of a row's inline actions. */
  async act(row, title) {
    await row.waitFor();

    // A row that is drawn anew hides its actions until the pointer moves.
    await eventually(`a row offers ${title}`, async () => {
      await row.hover();
      const click = row.getByRole("button", { name: title, exact: true }).click({ timeout: 3000 });
      return succeeds(click);
    });
  }

  notification(text) {
    return this.page.locator(".notification-list-item", { hasText: text }).first();
  }

  /** Clicks a notification's button. */
  async press(text, name) {
    await this.notification(text).getByRole("button", { name, exact: true }).click();
  }

  /** A line on the new side of the multi-file diff editor. */
  reviewLine(text) {
    return this.page.locator(".multiDiffEntry .modified .view-line", { hasText: text }).first();
  }

  async comment(line, text) {
    const { page } = this;

    // The files above it may still be loading, which moves the line from under the pointer.
    await eventually(`a comment opens on ${line}`, async () => {
      await this.reviewLine(line).hover();
      const plus = page
        .locator(".multiDiffEntry .editor.modified", { hasText: line })
        .locator(".comment-range-glyph.line-hover");
      return succeeds(plus.click({ timeout: 2000 }));
    });
    await page.locator(".review-widget .comment-form .monaco-editor.focused").waitFor();
    await page.keyboard.insertText(text);
    await page.getByRole("button", { name: "Add Comment" }).click();
  }

  async openFile(name) {
    await this.command("Go to File...");
    await this.page.locator(".quick-input-widget input").fill(name);
    await this.pick(name);
    await this.page.locator(".tab.active", { hasText: name }).waitFor();
    await this.page.locator(".editor-instance .monaco-editor.focused").waitFor();
  }

  async clearNotifications() {
    await this.command("Notifications: Clear All Notifications");
  }

  /** Resolves once the window is back. */
  async reload() {
    await Promise.all([this.page.waitForEvent("load"), this.command("Developer: Reload Window")]);
    await this.icon.waitFor();
  }

  /** Leaves the page as a person would, so that VS Code shuts the window down in good order. */
  async closeWindow() {
    await this.page.goto("about:blank");
  }

  extensionHosts() {
    return this.world.processes().filter(({ command }) => command.includes("--type=extensionHost"));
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

/** Gives a suite one world, with VS Code open on the project. Its tests share them, as starting takes long. */
export function inEditor(settings, receive) {
  let world;
  let editor;
  let hasFailed = false;

  before(async () => {
    world = await World.create();
    editor = await Editor.open(world, { settings });
    await receive(world, editor);
  });
  afterEach(async function () {
    if (this.currentTest.state === "passed") return;
    hasFailed = true;
    await editor.screenshot(`failed-${this.currentTest.title.slice(0, 40)}`);
  });
  after(async () => {
    await editor?.close();
    await world.close({ expectQuiet: !hasFailed });
  });
}
