import * as vscode from "vscode";
import { LanesError } from "../../base/errors.ts";
import { count } from "../../base/text.ts";
import { notify } from "../dialogs.ts";
import type { Projects } from "../projects/projects.ts";

const selector: vscode.DocumentSelector = {
  language: "javascript",
  scheme: "file",
  pattern: "**/workflows/*.{js,mjs}",
};
const checkAfterMs = 250;

/** Other tools also have `workflows` folders, so a file outside `.pi` must look like a workflow script. */
function isWorkflow(document: vscode.TextDocument): boolean {
  if (!vscode.languages.match(selector, document)) return false;
  if (/\/\.pi\/workflows\/[^/]+$/.test(document.uri.path)) return true;

  const text = document.getText();
  return /(^|[^\w$.])runs\./.test(text) && !/^(import|export)\s|\brequire\(/m.test(text);
}

/** Provides diagnostics, completion, hover and lenses for workflow scripts. The parser loads on first use. */
export class Authoring {
  private readonly diagnostics = vscode.languages.createDiagnosticCollection("piLanes");
  private readonly timers = new Map<vscode.TextDocument, NodeJS.Timeout>();
  private readonly subscriptions: vscode.Disposable;

  constructor(projects: Projects) {
    const { languages, workspace } = vscode;

    this.subscriptions = vscode.Disposable.from(
      this.diagnostics,
      workspace.onDidOpenTextDocument((document) => this.schedule(document)),
      workspace.onDidChangeTextDocument(({ document }) => this.schedule(document)),
      workspace.onDidCloseTextDocument(({ uri }) => this.diagnostics.delete(uri)),

      languages.registerCodeLensProvider(selector, {
        provideCodeLenses: (document) => (isWorkflow(document) ? lensesOf(document) : []),
      }),
      languages.registerHoverProvider(selector, {
        provideHover: async (document, position) =>
          isWorkflow(document) ? (await import("./assistance.ts")).hover(document, position) : undefined,
      }),
      languages.registerCompletionItemProvider(
        // VS Code asks only the providers that match best, so this selector must be the same as JavaScript's own.
        "javascript",
        {
          provideCompletionItems: async (document, position, _token, { triggerCharacter }) =>
            isWorkflow(document)
              ? (await import("./assistance.ts")).complete(projects, document, position, triggerCharacter)
              : [],
        },
        ".",
        '"',
        "'",
      ),
    );
    for (const document of workspace.textDocuments) this.schedule(document);
  }

  async validate(given: unknown): Promise<void> {
    const document =
      given instanceof vscode.Uri
        ? await vscode.workspace.openTextDocument(given)
        : vscode.window.activeTextEditor?.document;
    if (document?.languageId !== "javascript")
      throw new LanesError("no_selection", "No workflow script is open. Open one, then validate it.");

    const errors = (await this.check(document)).filter(
      ({ severity }) => severity === vscode.DiagnosticSeverity.Error,
    );
    if (errors.length === 0)
      return void notify("info", "The script is valid.", { Run: ["runWorkflow", document.uri] });

    await vscode.window.showTextDocument(document, { selection: errors[0]?.range });
    void notify("error", `The script has ${count(errors.length, "error")}. ${errors[0]?.message}`);
  }

  dispose(): void {
    for (const timer of this.timers.values()) clearTimeout(timer);
    this.subscriptions.dispose();
  }

  private schedule(document: vscode.TextDocument): void {
    if (!vscode.languages.match(selector, document) && !this.diagnostics.has(document.uri)) return;

    const update = (): void => {
      this.timers.delete(document);
      if (isWorkflow(document) && !document.isClosed) void this.check(document);
      else this.diagnostics.delete(document.uri);

      const scripts = vscode.workspace.textDocuments.filter(isWorkflow).map(({ uri }) => uri.path);
      void vscode.commands.executeCommand("setContext", "piLanes.scripts", scripts);
    };
    clearTimeout(this.timers.get(document));
    this.timers.set(document, setTimeout(update, checkAfterMs));
  }

  private async check(document: vscode.TextDocument): Promise<vscode.Diagnostic[]> {
    const found = (await import("./diagnostics.ts")).diagnose(document);
    this.diagnostics.set(document.uri, found);
    return found;
  }
}

function lensesOf({ uri }: vscode.TextDocument): vscode.CodeLens[] {
  const top = new vscode.Range(0, 0, 0, 0);
  return [
    new vscode.CodeLens(top, { title: "$(play) Run", command: "piLanes.runWorkflow", arguments: [uri] }),
    new vscode.CodeLens(top, { title: "Validate", command: "piLanes.validate", arguments: [uri] }),
  ];
}
