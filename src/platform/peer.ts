import type { Socket } from "node:net";
import {
  createMessageConnection,
  type MessageConnection,
  ResponseError,
  SocketMessageReader,
  SocketMessageWriter,
} from "vscode-jsonrpc/node";
import { LanesError, type Problem, problemOf } from "../base/errors.ts";

type Api = Record<string, { params: object; result: unknown }>;

type Reply<Result> = [Result] extends [undefined] ? unknown : Result | Promise<Result>;

export type Handlers<Served extends Api> = {
  [Method in keyof Served]: (params: Served[Method]["params"]) => Reply<Served[Method]["result"]>;
};

/** JSON-RPC needs a number for each error. All our errors share this number, and carry their code as data. */
const applicationError = 1;

/** One end of a connection: typed JSON-RPC, across which a `LanesError` stays a `LanesError`. */
export class Peer<Remote extends Api> {
  /** Resolves when the connection has closed, for any reason. */
  readonly closed: Promise<void>;
  /** Why this end closed the connection, if it had a reason. */
  failure: LanesError | undefined;
  private readonly socket: Socket;
  private readonly rpc: MessageConnection;

  /** Closes the connection if the other end sends more than `mostBytes` without finishing a message. */
  constructor(socket: Socket, answer: (method: string, params: unknown) => unknown, mostBytes = Infinity) {
    let bytesByLastMessage = 0;
    this.socket = socket;
    const [reader, writer] = [new SocketMessageReader(socket), new SocketMessageWriter(socket)];
    this.rpc = createMessageConnection(reader, writer, undefined, {
      messageStrategy: {
        handleMessage(message, next) {
          bytesByLastMessage = socket.bytesRead;
          return next(message);
        },
      },
    });

    this.rpc.onRequest(async (method, params) => {
      try {
        return await answer(method, params);
      } catch (error) {
        const problem = problemOf(error);
        return new ResponseError(applicationError, problem.message, problem);
      }
    });

    // After bytes that are not JSON-RPC, nothing else on the stream can be trusted.
    this.rpc.onError(() => socket.destroy());
    this.closed = new Promise((resolve) => {
      socket.once("close", () => {
        this.rpc.dispose();
        resolve();
      });
    });
    this.rpc.listen();
    socket.on("data", () => socket.bytesRead - bytesByLastMessage > mostBytes && socket.destroy());
  }

  get isOpen(): boolean {
    return !this.socket.destroyed;
  }

  /** Rejects with `host_unreachable` if the connection is lost first. The call may or may not have taken effect. */
  async call<Method extends keyof Remote & string>(
    method: Method,
    params: Remote[Method]["params"],
  ): Promise<Remote[Method]["result"]> {
    try {
      return await this.rpc.sendRequest(method, params);
    } catch (error) {
      if (error instanceof ResponseError && error.code === applicationError) {
        const problem = error.data as Problem;
        throw new LanesError(problem.code, problem.message);
      }
      this.close();
      throw (
        this.failure ??
        new LanesError("host_unreachable", "The connection to the Pi Lanes host was lost. Try again.", error)
      );
    }
  }

  /** Closes the connection. Pending calls reject with `failure`, if it is given. */
  close(failure?: LanesError): void {
    if (this.isOpen) this.failure = failure;
    this.socket.destroy();
  }
}
