import * as vscode from "vscode";
import type { Projects } from "../projects/projects.ts";
import { slotAt } from "./context.ts";
import { type Described, globals, laneFields, members, params, resultFields, snippets } from "./reference.ts";

const { Variable, Method, Property, Field, Snippet, Value } = vscode.CompletionItemKind;

type CompletionGroup = [names: Record<string, Described | string>, kind: vscode.CompletionItemKind];

function textBefore(document: vscode.TextDocument, position: vscode.Position): string {
  return document.getText(new vscode.Range(new vscode.Position(0, 0), position));
}

function completionsAt(before: string): CompletionGroup[] {
  const slot = slotAt(before);

  switch (slot.type) {
    case "member":
      return Object.hasOwn(members, slot.of) ? [[members[slot.of] ?? {}, Method]] : [];
    case "resultField":
      return [[resultFields, Field]];
    case "param":
      return [[slot.isKeyed ? { key: laneFields.key, ...params } : params, Property]];
    case "laneField":
      return [[laneFields, Property]];
    case "name":
      return [
        [globals, Variable],
        [snippets, Snippet],
      ];
    default:
      return [];
  }
}

function documentationOf(described: Described | string): vscode.MarkdownString {
  const { signature, text }: Described = typeof described === "string" ? { text: described } : described;
  const markdown = new vscode.MarkdownString();
  return (signature ? markdown.appendCodeblock(signature, "ts") : markdown).appendMarkdown(text);
}

export async function complete(
  projects: Projects,
  document: vscode.TextDocument,
  position: vscode.Position,
  trigger = ".",
): Promise<vscode.CompletionItem[]> {
  const before = textBefore(document, position);
  if (slotAt(before).type === "agentName") return agentNames(projects, document.uri);
  // Any other quote may be closing a string. Enter must then add a line, not accept a completion.
  if (trigger !== ".") return [];

  // JavaScript's own member completions include the dot. Ours must too, or they would match less well.
  const [typed = "", dot = ""] = /(\.?)[\w$]*$/.exec(before.slice(-200)) ?? [];
  const range = new vscode.Range(position.translate(0, -typed.length), position);

  return completionsAt(before).flatMap(([names, kind]) =>
    Object.entries(names).map(([label, described], index) => {
      const insert = typeof described === "string" ? kind === Property && `${label}: ` : described.insert;
      return {
        label,
        kind,
        documentation: documentationOf(described),
        range,
        filterText: dot + label,
        insertText: new vscode.SnippetString(dot + (insert || label)),
        // The leading space sorts these before the words that JavaScript's own completion finds in the file.
        sortText: ` ${String(index).padStart(2, "0")}`,
      };
    }),
  );
}

async function agentNames(projects: Projects, uri: vscode.Uri): Promise<vscode.CompletionItem[]> {
  const project = projects.containing(uri) ?? projects.all[0];
  if (!project) return [];

  const { agents } = await project.listLibrary();
  // The documentation is a plain string, so that text from a repository is not rendered as Markdown.
  return agents.map(({ name, description }) => ({ label: name, kind: Value, documentation: description }));
}

export function hover(document: vscode.TextDocument, position: vscode.Position): vscode.Hover | undefined {
  const range = document.getWordRangeAtPosition(position, /[\w$]+/);
  if (!range) return undefined;

  const word = document.getText(range);
  const [names] =
    completionsAt(textBefore(document, range.start)).find(([names]) => Object.hasOwn(names, word)) ?? [];
  return names && new vscode.Hover(documentationOf(names[word] as Described | string), range);
}
