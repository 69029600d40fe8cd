import type { ConversationSource } from "../ports/agent-driver.ts";
import type { RunChild } from "../state/run.ts";
import type { ChildContext } from "./context.ts";

/** Copies the conversation that a child continues or forks into the child's own session file. */
export async function inheritSession(context: ChildContext): Promise<void> {
  const { services, run, child } = context;
  const source = child.inheritedEntries === undefined && sourceOf(context);
  if (!source) return;

  const copy = await services.agent.copyConversation(source, run.layout.session(child.plan));
  if (!copy) throw new Error(source.errorIfGone);
  run.record({ type: "child.inherited", key: child.plan.key, ...copy });
}

function sourceOf({ run, child }: RunChild): (ConversationSource & { errorIfGone: string }) | undefined {
  const { plan } = child;
  const conversation = plan.isFork && run.state.spec.parentContext?.conversation;
  if (conversation) {
    return {
      ...conversation,
      cwd: plan.cwd,
      forkId: plan.id,
      errorIfGone: `The conversation to fork is gone from ${conversation.file}. Launch the child with context: "fresh".`,
    };
  }
  if (!plan.continues) return undefined;

  const earlier = run.others.at(plan.continues);
  return {
    file: earlier.run.layout.session(earlier.child.plan),
    cwd: plan.cwd,
    errorIfGone: `The session of "${earlier.child.plan.key}" is gone, so it cannot be continued. Launch a new child.`,
  };
}
