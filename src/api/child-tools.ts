// The names of the tools that Pi Lanes gives to agents.

export const handInTool = "structured_output";

export const contactTool = "contact_supervisor";

export const delegationTools = {
  subagent: "subagent",
  spawnSub: "spawn_sub",
  replies: "subagent_supervisor",
};

/** Time in these is spent waiting for others, and what they wait for reaches the child even if the call is cut. */
export const waitingTools = [contactTool, delegationTools.subagent];
