import assert from "node:assert/strict";
import { agentFile, eachWithAgentFiles } from "../support/agent-files.js";

describe("an agent's restrictions", () => {
  const { load } = eachWithAgentFiles();
  const piDefaults = ["read", "bash", "edit", "write"];

  async function profileWith(frontmatter, { override, defaults } = {}) {
    const catalog = await load({
      "user/agents/a.md": agentFile(frontmatter),
      "user/settings.json": { subagents: { agentOverrides: { a: override } } },
      "user/extensions/subagent/config.json": { permissions: defaults },
    });
    return catalog.resolve("a").profile;
  }

  async function toolsWith(...args) {
    const { tools = piDefaults, excludeTools } = await profileWith(...args);
    return tools.filter((tool) => !excludeTools.includes(tool)).join(" ");
  }

  const reading = "read grep find ls show_diff";
  const honoured = [
    ["permission:\n  defaultPolicy: { tools: deny, bash: deny }\n  tools: { read: allow }", "read"],
    ["permission:\n  tools: { read: allow }\n  defaultPolicy: { tools: ask, bash: allow }", "bash read"],
    ["permission:\n  defaultPolicy: { bash: deny }\n  tools: { write: deny }", "read edit"],
    ['permission:\n  tools: { "write:/etc/*": deny }', "read bash edit"],
    ["permission: { read: allow, default: deny }", "read"],
    ['permission: { "*": deny, read: allow, grep: allow }', "read grep"],
    ['permission: { bash: allow, "*": deny, read: allow }', "read"],
    [
      'tools: read, bash, web_*\npermission: { "*": ask, read: allow, edit: allow, web_x: allow }',
      "read web_x",
    ],
    ['tools: { "*": false, read: true }', "read"],
    ["permission: { edit: deny }", "read bash"],
    ["tools: { edit: false }", "read bash"],
    ['permission:\n  edit: { "*": deny, "*.md": allow }\n  bash: { "git *": allow }', "read"],
    ['permission:\n  bash: { "*": allow }\n  write: { "*": allow, "*.env": deny }', "read bash edit"],
    ['permission: { "Bash(git:*)": allow }', "read edit write"],
    ["permission: { shell: deny, apply_patch: deny }", "read"],
    ["tools: read, subagent\npermission: { task: deny }", "read"],
    ["Permission: { Read: Allow, Edit: DENY, Bash: Ask }", "read"],
    ["permission: { write: deny }\npermissions: { write: allow }", "read bash edit"],
    ["permission: deny", ""],
    ["permission: allow", "read bash edit write"],
    ['permissions: { allow: [Read, Grep, "Bash(git diff:*)"], deny: [Grep] }', "read"],
    ['permissions: { deny: ["Edit(src/**)"], ask: [Bash] }', "read"],
    ["permissionMode: plan", reading],
    ["tools: Read, Write\npermission-mode: Plan", "read"],
    ["permissionMode: dontAsk", reading],
    ["read only: true", reading],
    ["description: d\n\u200btools: read", "read"],
    ['"Tools": read', "read"],
    ["tools: read, bash\nallowed-tools: Read", "read"],
    ["disallowedTools: Write Edit; Bash(rm -rf:*, x)", "read"],
    ["deny-tools: write, edit", "read bash"],
  ];

  for (const [frontmatter, tools] of honoured) {
    it(`are honoured: ${JSON.stringify(frontmatter)}`, async () => {
      assert.equal(await toolsWith(frontmatter), tools);
    });
  }

  const refused = [
    ["permission:\n  rules: { write: deny }", /line 2: permission\.rules: .* does not understand/],
    ["permission: { mode: read-only }", /permission\.mode: .* does not understand/],
    ["permission: { external_directory: deny }", /external_directory: .* cannot limit where/],
    ['permission:\n  path: { "*": allow, "*.env": deny }', /path: .* cannot limit where/],
    ['permission: { "write, edit": deny }', /is not the name of a tool/],
    ["permissions: { deny: Bash }", /must be a list of tools/],
    ["permission:\nbash: deny", /line 3: bash: this looks like a restriction/],
    ["tool: read", /line 2: tool: this looks like a restriction/],
    ["description: d\ntools = read", /line 3: this field is indented or is not written as/],
    ["description: d\n  permissionMode: plan", /line 3: this field is indented/],
    ["excludeTools: “write”", /must be names of tools/],
    ["permissionMode: readOnly", /is not a mode that Pi Lanes knows/],
    ["sandbox_mode: read-only", /needs "sandboxMode"/],
    ["hooks:\n  PreToolUse:\n    - matcher: Bash", /"PreToolUse" hook/],
  ];

  for (const [frontmatter, message] of refused) {
    it(`are refused: ${JSON.stringify(frontmatter)}`, async () => {
      await assert.rejects(profileWith(frontmatter), message);
    });
  }

  it("leave a file alone whose rules restrict nothing", async () => {
    const frontmatter =
      "permissionMode: acceptEdits\npermission: { external_directory: allow, doom_loop: ask }\nhooks: { Stop: [] }";
    assert.equal(await toolsWith(frontmatter), "read bash edit write");
  });

  it("deny MCP tools under the names that pi gives them", async () => {
    const { excludeTools } = await profileWith('permission: { mcp: deny, "docs_*": deny, mcp__my-db: deny }');
    assert.deepEqual(
      excludeTools.filter((tool) => /^mcp__.*\*$/.test(tool)),
      ["mcp__*", "mcp__docs__*", "mcp__my_db__*"],
    );
  });

  it("take away skills, and keep a skill from bringing back a denied read", async () => {
    const frontmatter = 'inheritSkills: true\npermission: { "*": deny, ls: allow, skill: deny }';
    const { inheritSkills, excludeTools } = await profileWith(frontmatter);
    assert.deepEqual([inheritSkills, excludeTools], [false, ["read"]]);
  });

  const layered = [
    ["permission: { write: deny }", { override: { permission: { bash: "deny" } } }, "read edit"],
    [
      "permission: { write: deny, bash: deny }",
      { override: { permission: { bash: "allow" } } },
      "read bash edit",
    ],
    ["permissions: { bash: allow }", { override: { permission: { bash: "deny" } } }, "read edit write"],
    ["tools: read", { override: { tools: { bash: false } } }, "read"],
    ["tools: read, write", { override: { "allowed-tools": ["Read"] } }, "read"],
    ["allowed-tools: read", { override: { tools: ["ls"] } }, "ls"],
    ["tools: read, write", { override: { readOnly: true } }, "read"],
    ["defaultPermissions: {}", { defaults: { rules: { bash: "deny" } } }, "read edit write"],
    ['permission: { "*": allow }', { defaults: { rules: { bash: "deny" } } }, "read edit write"],
    ["permission: { edit: deny }", { defaults: { rules: { write: "allow" } } }, "read bash"],
    ["permission: { ls: allow }", { defaults: { rules: { "*": "deny", read: "allow" } } }, "read ls"],
  ];

  for (const [frontmatter, settings, tools] of layered) {
    it(`combine with settings: ${frontmatter} and ${JSON.stringify(settings)}`, async () => {
      assert.equal(await toolsWith(frontmatter, settings), tools);
    });
  }

  it("in the default permissions are refused with the name of that file", async () => {
    await assert.rejects(profileWith("", { defaults: { write: "deny" } }), /config\.json.*under "rules"/);
    await assert.rejects(
      profileWith("", { defaults: { rules: { network: "deny" } } }),
      /config\.json.*permissions\.rules\.network/,
    );
  });
});
