import { once } from "node:events";
import { createServer, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";

// A fake model: an OpenAI-compatible server on loopback whose answers come from a function.

export interface Message {
  role: string;
  text: string;
}

export interface ModelRequest {
  model: string;
  system: string;
  /** The conversation, without the system prompt. */
  messages: Message[];
  /** The first message that the child received. */
  task: string;
  /** How many times the model has replied in this conversation. */
  step: number;
  tools: string[];
  apiKey: string;
  /** The size of the whole request. */
  bytes: number;
}

export interface ToolCall {
  name: string;
  args: object;
}

export type Reply =
  | { text?: string; reasoning?: string; calls?: ToolCall[]; finish?: string; tokens?: number }
  | { status: number; error: string; headers?: Record<string, string> }
  /** The connection is dropped before any response, or the stream stalls after its first words. */
  | { fault: "drop" | "stall" };

export type Script = (request: ModelRequest) => Reply | Promise<Reply>;

interface WireRequest {
  model: string;
  messages: { role: string; content: string | { text?: string }[] | null }[];
  tools?: { function: { name: string } }[];
}

export const provider = "scripted";
export const model = "stand-in";

/** Returns the provider's configuration for pi. The prices are made up, so that there is a cost to show. */
export function providerConfig(baseUrl: string): object {
  const cost = { input: 3, output: 15, cacheRead: 0, cacheWrite: 0 };
  const limits = { reasoning: false, input: ["text"], contextWindow: 1_000_000, maxTokens: 8000 };
  return {
    baseUrl,
    api: "openai-completions",
    apiKey: "none",
    models: [{ id: model, name: model, cost, ...limits }],
  };
}

export async function serveModel(script: Script): Promise<{ baseUrl: string; close: () => void }> {
  const server = createServer(async (request, response) => {
    try {
      const wire = (await json(request)) as WireRequest;
      const reply = await script(interpret(wire, request.headers.authorization));
      respond(response, reply, Math.ceil(JSON.stringify(wire).length / 4));
    } catch (error) {
      respond(response, { status: 400, error: `The scripted model failed: ${error}` }, 0);
    }
  });

  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  return {
    baseUrl: `http://127.0.0.1:${(server.address() as AddressInfo).port}/v1`,
    close: () => server.close().closeAllConnections(),
  };
}

function interpret(wire: WireRequest, authorization = ""): ModelRequest {
  const all = wire.messages.map(({ role, content }) => ({
    role,
    text: Array.isArray(content) ? content.map((part) => part.text).join("") : (content ?? ""),
  }));
  const isSystem = ({ role }: Message): boolean => role === "system" || role === "developer";
  const messages = all.filter((message) => !isSystem(message));

  return {
    model: wire.model,
    system: all
      .filter(isSystem)
      .map(({ text }) => text)
      .join("\n"),
    messages,
    task: messages[0]?.text ?? "",
    step: messages.filter(({ role }) => role === "assistant").length,
    tools: wire.tools?.map((tool) => tool.function.name) ?? [],
    apiKey: authorization.replace("Bearer ", ""),
    bytes: Buffer.byteLength(JSON.stringify(wire)),
  };
}

function respond(response: ServerResponse, reply: Reply, promptTokens: number): void {
  if ("fault" in reply) {
    if (reply.fault === "drop") return void response.destroy();
    const chunk = { choices: [{ index: 0, delta: { role: "assistant", content: "Let me" } }] };
    return void response
      .writeHead(200, { "content-type": "text/event-stream" })
      .write(`data: ${JSON.stringify(chunk)}\n\n`);
  }
  if ("status" in reply) {
    response.writeHead(reply.status, { "content-type": "application/json", ...reply.headers });
    response.end(JSON.stringify({ error: { message: reply.error } }));
    return;
  }

  const toolCalls = reply.calls?.map(({ name, args }, index) => ({
    index,
    id: `call_${crypto.randomUUID()}`,
    type: "function",
    function: { name, arguments: JSON.stringify(args) },
  }));
  const delta = {
    role: "assistant",
    content: reply.text,
    reasoning_content: reply.reasoning,
    tool_calls: toolCalls,
  };
  const usage = {
    prompt_tokens: reply.tokens ?? promptTokens,
    completion_tokens: Math.ceil(JSON.stringify(delta).length / 4),
  };
  const finish = reply.finish ?? (toolCalls ? "tool_calls" : "stop");

  const chunks = [
    { choices: [{ index: 0, delta }] },
    { choices: [{ index: 0, delta: {}, finish_reason: finish }], usage },
  ];
  response.writeHead(200, { "content-type": "text/event-stream" });
  response.end(
    [...chunks.map((chunk) => JSON.stringify(chunk)), "[DONE]"].map((data) => `data: ${data}\n\n`).join(""),
  );
}
