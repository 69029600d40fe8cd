import * as vscode from "vscode";
import { limits } from "../../base/limits.ts";
import { examineScript, type Finding } from "../../config/workflows/validation.ts";

export function diagnose(document: vscode.TextDocument): vscode.Diagnostic[] {
  const script = document.getText();
  const { errors, warnings } =
    Buffer.byteLength(script) > limits.inputBytes
      ? {
          errors: [{ message: "The script is larger than the limit of 1 MiB. Make it smaller." }],
          warnings: [],
        }
      : examineScript(script);

  const diagnostic = (
    { message, line = 1, column = 1 }: Finding,
    severity: vscode.DiagnosticSeverity,
  ): vscode.Diagnostic => {
    const start = document.validatePosition(new vscode.Position(line - 1, column - 1));
    const [token = " "] =
      /^("[^"]*"|'[^']*'|[\w$]+)/.exec(document.lineAt(start).text.slice(start.character)) ?? [];
    const range = new vscode.Range(start, start.translate(0, token.length));
    return Object.assign(new vscode.Diagnostic(range, message, severity), { source: "Pi Lanes" });
  };

  // A script that has only warnings works in Pi Lanes, so they are shown as information.
  return [
    ...errors.map((error) => diagnostic(error, vscode.DiagnosticSeverity.Error)),
    ...warnings.map((warning) => diagnostic(warning, vscode.DiagnosticSeverity.Information)),
  ];
}
