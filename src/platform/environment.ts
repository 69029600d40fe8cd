import { homedir } from "node:os";
import { basename, delimiter, join, resolve } from "node:path";

/** Marks every process that an attempt or a worktree operation starts, so that we can prove that it is ours. */
export const ownerVariable = "PI_LANES_OWNER";

/** The folder in a worktree's git directory that holds the `git` wrapper for that worktree's commands. */
export const gitWrapperFolder = "pi-lanes-bin";

/**
 * With these variables, git and ssh continue or fail instead of waiting for the user. They override git's settings.
 * `EDITOR` and `VISUAL` stay unchanged, because pi's external editor uses them.
 */
export const noGitPrompts: Environment = {
  GIT_EDITOR: "true",
  GIT_SEQUENCE_EDITOR: "true",
  GIT_PAGER: "cat",
  GIT_TERMINAL_PROMPT: "0",
  // An empty value also keeps git from trying `core.askPass` and `SSH_ASKPASS`.
  GIT_ASKPASS: "",
  GCM_INTERACTIVE: "never",
  // ssh sends each question to a program that fails, and never to a terminal or a dialog.
  SSH_ASKPASS: "false",
  SSH_ASKPASS_REQUIRE: "force",
};

/** Variables that describe one terminal or pane. A child has its own. */
const terminalVariables =
  /^(TERM|COLORTERM|TERM_PROGRAM(_VERSION)?|TERM_SESSION_ID|COLUMNS|LINES|TMUX(_PANE)?|STY|WINDOW(ID)?|WT_SESSION|SSH_TTY|GPG_TTY|OSC7577_TOKEN|(HERDR|ZELLIJ|KITTY|WEZTERM|ITERM|GHOSTTY|ALACRITTY)(_.*)?)$/;

/** Variables that identify one process, pi session or git operation. A child must not inherit that identity. */
const sessionVariables =
  /^(_|PWD|OLDPWD|SHLVL|PI_LANES_(BRIDGE|OWNER|ROLE|WARM|MODEL_QUERY)|PI_SUBAGENT_CHILD|PI_(SESSION_ID|SESSION_FILE|PROVIDER|MODEL|REASONING_LEVEL)|GIT_(DIR|WORK_TREE|INDEX_FILE|PREFIX)|ELECTRON_RUN_AS_NODE|VSCODE_.*)$/;

/** Variables that say where things are, and hold no secret. */
const locationVariables =
  /^(HOME|PATH|TMPDIR|TZ|XDG_CONFIG_HOME|NODE_COMPILE_CACHE|GIT_CONFIG_(GLOBAL|SYSTEM|NOSYSTEM)|PI_CODING_AGENT_DIR|PI_LANES_HOME|PI_LANES_PI)$/;

export function selectVariables(env: NodeJS.ProcessEnv, wanted: (name: string) => boolean): Environment {
  const entries = Object.entries(env).filter(([name, value]) => value !== undefined && wanted(name));
  return Object.fromEntries(entries) as Environment;
}

/** Returns the variables that a process passes to the children of a run that it starts. */
export function portableEnvironment(env: NodeJS.ProcessEnv): Environment {
  const portable = selectVariables(
    env,
    (name) => !terminalVariables.test(name) && !sessionVariables.test(name),
  );

  // VS Code's helper cannot work without its own variables.
  if (env.VSCODE_GIT_ASKPASS_MAIN) delete portable.GIT_ASKPASS;

  // A git wrapper serves one worktree only.
  const isWrapper = (folder = ""): boolean => basename(folder) === gitWrapperFolder;
  if (isWrapper(portable.GIT_EXEC_PATH)) delete portable.GIT_EXEC_PATH;
  if (portable.PATH)
    portable.PATH = portable.PATH.split(delimiter)
      .filter((folder) => !isWrapper(folder))
      .join(delimiter);

  // The host and the children work in other folders than we do.
  for (const name of ["PI_CODING_AGENT_DIR", "PI_LANES_HOME", "PI_LANES_PI"]) {
    const path = portable[name];
    if (path && (name !== "PI_LANES_PI" || path.includes("/"))) portable[name] = resolveUserPath(path, env);
  }
  return portable;
}

export function terminalEnvironment(env: NodeJS.ProcessEnv): Environment {
  return selectVariables(env, (name) => terminalVariables.test(name));
}

/** Returns the environment for a host that a run starts. That run's variables must not reach other runs. */
export function bareEnvironment(env: NodeJS.ProcessEnv): Environment {
  return selectVariables(env, (name) => locationVariables.test(name));
}

/** Expands a leading `~`, as pi does in its own variables and settings. */
export function resolveUserPath(path: string, env: NodeJS.ProcessEnv, base = "."): string {
  return resolve(
    base,
    path.replace(/^~(?=$|\/)/, () => env.HOME ?? homedir()),
  );
}

export function agentDirectory(env: NodeJS.ProcessEnv): string {
  return resolveUserPath(env.PI_CODING_AGENT_DIR || join("~", ".pi", "agent"), env);
}

export type Environment = Record<string, string>;
