// The names of the tools that Pi Lanes gives to agents.

export const handInTool = "structured_output";

export const contactTool = "contact_supervisor";

export const delegationTools = {
  subagent: "subagent",
  spawnSub: "spawn_sub",
  replies: "subagent_supervisor",
};

/** These tools only wait for others. Their result reaches the child even if the call is interrupted. */
export const waitingTools = [contactTool, delegationTools.subagent];
