// The entry point: it makes and finds sessions, and can call any RPC by its name.

import type { Session as SessionInfo, WatchManyResponse } from "./schema.js";
import { Session } from "./session.js";
import { declare, type Tools } from "./tools.js";
import {
  type ClientOptions,
  type RequestOf,
  type ResponseOf,
  Transport,
  type UnaryRpc,
} from "./transport.js";

export interface SessionOptions extends Omit<RequestOf<"CreateSession">, "tools"> {
  /** Functions for the model to call. They run while you read a turn. */
  tools?: Tools;
}

type Abortable = { signal?: AbortSignal | undefined };

export class Omniloop {
  readonly #transport: Transport;

  constructor(options: ClientOptions = {}) {
    this.#transport = new Transport(options);
  }

  /** Calls any RPC that does not stream. It is repeated in an outage only if that is safe. */
  call<Name extends UnaryRpc>(
    name: Name,
    request: RequestOf<Name>,
    { signal }: Abortable = {},
  ): Promise<ResponseOf<Name>> {
    return this.#transport.call(name, request, signal);
  }

  /** Makes a session. With a `key` that one has already, it returns that one. */
  async createSession(options: SessionOptions, { signal }: Abortable = {}): Promise<Session> {
    const { tools = {}, ...fields } = options;
    const request = { ...fields, tools: declare(tools) };
    const { session } = await this.call("CreateSession", request, { signal });
    return new Session(this.#transport, session as SessionInfo, tools);
  }

  /** Finds a session. `tools` are the functions that answer its host tools. */
  async session(
    sessionId: string,
    { tools = {}, signal }: Abortable & { tools?: Tools } = {},
  ): Promise<Session> {
    const { session } = await this.call("GetSession", { sessionId }, { signal });
    return new Session(this.#transport, session as SessionInfo, tools);
  }

  /** Yields the sessions that meet the filters, from all pages. */
  async *listSessions(
    filters: RequestOf<"ListSessions"> = {},
    options: Abortable = {},
  ): AsyncGenerator<SessionInfo, void> {
    let pageToken = filters.pageToken ?? "";
    do {
      const page = await this.call("ListSessions", { ...filters, pageToken }, options);
      yield* page.sessions;
      pageToken = page.nextPageToken;
    } while (pageToken);
  }

  /** Follows several logs, and the list of sessions, in one stream that never ends. */
  async *watch(
    request: RequestOf<"WatchMany">,
    { signal }: Abortable = {},
  ): AsyncGenerator<WatchManyResponse, void> {
    const messages = this.#transport.stream("WatchMany", request, { isEndless: true, signal });
    for await (const { data } of messages) yield JSON.parse(data);
  }
}
