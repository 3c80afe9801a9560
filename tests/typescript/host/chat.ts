// The class behind `useChat`, on a real engine: through a server's route, and directly.

import assert from "node:assert/strict";
import {
  AbstractChat,
  type ChatState,
  type ChatTransport,
  createUIMessageStreamResponse,
  DefaultChatTransport,
  type UIMessage,
} from "ai";
import { hasAnsweredApproval, OmniloopTransport } from "omniloop/ai-sdk";
import { asking, given, omniloop } from "./common.js";

class State implements ChatState<UIMessage> {
  status: ChatState<UIMessage>["status"] = "ready";
  error: Error | undefined;
  messages: UIMessage[] = [];
  pushMessage = (message: UIMessage) => this.replaceMessage(this.messages.length, message);
  popMessage = () => this.messages.pop();
  replaceMessage(index: number, message: UIMessage) {
    this.messages = this.messages.toSpliced(index, 1, this.snapshot(message));
  }
  snapshot = <T>(thing: T) => structuredClone(thing);
}

class Chat extends AbstractChat<UIMessage> {
  constructor(transport: ChatTransport<UIMessage>) {
    const id = given.phrase;
    super({ id, transport, state: new State(), sendAutomaticallyWhen: hasAnsweredApproval });
  }

  /** The text of each part of the last message, or its state if it is a tool's. */
  get shown(): string[] {
    return (this.lastMessage?.parts ?? []).flatMap((part) =>
      part.type === "dynamic-tool" ? part.state : "text" in part ? part.text : [],
    );
  }

  async until(condition: () => unknown) {
    while (!condition()) {
      assert.ifError(this.error);
      await new Promise((resolve) => setTimeout(resolve, 10));
    }
  }

  async answer(approved: boolean) {
    const waiting = () =>
      this.lastMessage?.parts.find(
        (part) => part.type === "dynamic-tool" && part.state === "approval-requested",
      );
    await this.until(() => this.status === "ready" && waiting());
    await this.addToolApprovalResponse({ id: waiting()?.approval.id as string, approved });
  }
}

const agent = new OmniloopTransport(omniloop, asking);
async function route(_: unknown, request?: RequestInit): Promise<Response> {
  const { id: chatId, messages } = JSON.parse(request?.body as string);
  return createUIMessageStreamResponse({ stream: await agent.sendMessages({ chatId, messages }) });
}

const chat = new Chat(new DefaultChatTransport({ fetch: route }));
await chat.sendMessage({ text: given.phrase });
await chat.answer(true);
await chat.answer(false);
await chat.until(() => chat.status === "ready" && chat.shown.includes("Done."));
assert.deepEqual(chat.shown, ["Hm.", "First.", "output-available", "output-denied", "Done."]);
assert.equal(chat.messages.length, 2);

await chat.sendMessage({ text: `fail ${given.phrase}` });
assert.match(String(chat.error), /No key/);

const [direct, reloaded] = [new Chat(agent), new Chat(agent)];
const sending = direct.sendMessage({ text: `hang ${given.phrase}` });
await direct.until(() => direct.shown.includes("Half"));
const resuming = reloaded.resumeStream();
await reloaded.until(() => reloaded.shown.includes("Half"));
await direct.stop();
await Promise.all([sending, resuming]);
const { sessionId } = Object(reloaded.lastMessage?.metadata);
const { turn } = await omniloop.call("GetTurn", { sessionId });
assert.equal(turn?.ended?.reason, "TURN_END_REASON_CANCELLED");
await omniloop.call("DeleteSession", { sessionId });
