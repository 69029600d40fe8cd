import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";

const mostCharacters = 60_000;

/** Lets an agent that has no shell, such as a reviewer, see what has changed. */
export function registerDiffTool(pi: ExtensionAPI, base: string): void {
  pi.registerTool({
    name: "show_diff",
    label: "Show diff",
    description: "Show the changes in the working folder as a git diff, and list new files. Changes nothing.",
    parameters: {
      type: "object",
      properties: { path: { type: "string", description: "Only this file or folder" } },
    },

    async execute(_id, params, signal, _onUpdate, { cwd }) {
      const { path = "." } = params as { path?: string };
      const git = async (...args: string[]): Promise<string> => {
        const result = await pi.exec("git", ["--no-optional-locks", ...args, "--", path], { cwd, signal });
        if (result.code !== 0) throw new Error(result.stderr);
        return result.stdout;
      };

      const diff = await git("diff", "--no-ext-diff", "--no-textconv", "--no-color", base);
      const untracked = await git("ls-files", "--others", "--exclude-standard");
      const whole = `${untracked && `New files, to read:\n${untracked}\n`}${diff}` || "No changes.";

      const cut = `\n[Cut at ${mostCharacters} of ${whole.length} characters. Ask for one path at a time.]`;
      const text = whole.length > mostCharacters ? whole.slice(0, mostCharacters) + cut : whole;
      return { content: [{ type: "text", text }], details: undefined };
    },
  });
}
