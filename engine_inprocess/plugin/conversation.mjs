// Runs one open session: its agent, and the turns that the service sees.
//
// Such a turn lasts from "began" to "ended": for as long as the agent, or a slash command, is
// busy. It may hold several of dsh's own turns, or none.

import { randomUUID } from "node:crypto";
import { setTimeout } from "node:timers/promises";
import { admitEncodedImages } from "@deepseek-ai/dsh-attachment";
import { createUserMessage } from "@deepseek-ai/dsh-llm";
import { setSandboxMode } from "@deepseek-ai/dsh-sandbox-policy";
import { setApprovalPolicy } from "@deepseek-ai/dsh-user-approval";
import { listCommands, listContextFiles } from "./inspect.mjs";
import { addTools } from "./tools.mjs";

const GRACE_MS = 1000;
const JOB_EXIT_MS = 10_000;

export class Conversation {
  /** This is true while a cancel is stopping work, whose end must not wake the agent again. */
  cancelling = false;
  /** This says whether the service must allow each model call of the turn. */
  isMetered = false;
  #ctx;
  #notify;
  #opening;
  #handle;
  #command; // The AbortController of the slash command that is running.
  #turn; // The open turn's mark, and the jobs and subagents that it has started.
  #marks = new Map(); // By subagent: the mark of the turn that it descends from.
  #backlog; // Settles when all that waits behind a write to disk has been sent.
  #asks = new Map();

  constructor(ctx, id, settings, model, notify) {
    this.id = id;
    this.settings = settings;
    this.model = model;
    this.#ctx = ctx;
    this.#notify = notify;
  }

  get #agent() {
    return this.#handle.agent;
  }

  async open() {
    const { agents } = this.#ctx;
    const options = { agentOptions: this.model, setup: (scope, agent) => this.#setUp(scope, agent) };
    this.#opening = this.settings.resume
      ? agents.resume({ ...options, resumeSessionId: this.id })
      : agents.create({ ...options, sessionId: this.id, meta: { cwd: this.settings.cwd } });
    this.#handle = await this.#opening;
  }

  #setUp(scope, agent) {
    const { sandbox, takesApprovals, instructions } = this.settings;
    // dsh stores its queue. A prompt that a crash left there has failed, and must not run later.
    agent.inbox.clear();
    setSandboxMode(agent.session, sandbox);
    setApprovalPolicy(agent.session, takesApprovals ? "ask" : "never");
    scope.systemPrompt.section({
      name: "omniloop:instructions",
      order: scope.systemPrompt.getSectionOrder("DEPLOYMENT_PERSONA_SUFFIX"),
      text: instructions,
      interpolate: false,
    });
    addTools(this.#ctx, scope, this);
  }

  /** Returns the id if it is a subagent's, or undefined if it is that of the session's own agent. */
  subagentId(agentId) {
    return agentId === this.id ? undefined : agentId;
  }

  async close() {
    this.cancelling = true;
    const handle = await this.#opening.catch(() => undefined);
    if (!handle) return;
    this.#command?.abort({ kind: "disposed" });
    await this.#ctx.subagents.drainDescendants([handle.agent]).finally(handle.dispose);
    await this.#backlog;
  }

  async prompt({ text, images, command, context, isMetered }) {
    this.isMetered = isMetered;
    const isCommand = command && this.#ctx.commands.find(this.#agent, command);
    let message;
    try {
      if (!isCommand) message = await this.#userMessage(text, images);
    } finally {
      this.send("received");
    }
    if (context) {
      // dsh looks for skills only in messages whose source is the user.
      const source = { kind: "omniloop-hand-off", form: "recall" };
      this.#agent.inject(createUserMessage({ content: [{ type: "text", text: context }], source }));
    }
    if (isCommand) this.#runCommand(text.trim(), images);
    else this.#agent.followup(message);
  }

  async steer({ text, images }) {
    const message = await this.#userMessage(text, images);
    const taken = this.#agent.status === "running" && !this.cancelling;
    if (taken) this.#agent.steer(message);
    return { taken };
  }

  /** Gives the turn's commands a moment to end. The service then kills all that has its mark. */
  async cancel() {
    if (!this.#turn) return;
    const { mark } = this.#turn;
    await Promise.race([this.#stop(this.#turn), setTimeout(GRACE_MS, null, { ref: false })]);
    return { mark };
  }

  async #stop({ jobs, subagents }) {
    this.cancelling = true;
    try {
      this.#command?.abort({ kind: "user" });
      this.#agent.cancel({ kind: "user" });
      await this.#agent.whenIdle();
      await Promise.allSettled([
        this.#ctx.subagents.drainChildren(this.#agent, subagents),
        ...this.#ctx.jobs.list(this.id).filter(({ id }) => jobs.has(id)).map(({ id }) => {
          this.#ctx.jobs.kill(id, this.id, "the turn was cancelled");
          return this.#ctx.jobs.wait(id, JOB_EXIT_MS, this.id);
        }),
      ]);
      await this.#agent.whenIdle();
    } finally {
      this.cancelling = false;
      this.settle();
    }
  }

  async inspect() {
    return {
      commands: await listCommands(this.#ctx, this.#agent, this.settings.cwd),
      files: await listContextFiles(this.settings.cwd),
    };
  }

  imageStored({ attachmentId }) {
    this.send("stored", { digest: attachmentId.replace("sha256:", "") });
  }

  jobStarted(id) {
    this.#turn?.jobs.add(id);
  }

  subagentStarted(id, parent) {
    this.#marks.set(id, this.markOf(parent));
    if (parent === this.id) this.#turn?.subagents.add(id);
  }

  subagentEnded(id) {
    this.#marks.delete(id);
  }

  /** Returns the mark for an agent's shells, so that the service can find all that they start. */
  markOf(agent) {
    return this.#marks.get(agent) ?? this.#turn?.mark ?? this.id;
  }

  /** Begins or ends the turn, if the agent has become busy or idle. */
  settle() {
    if (!this.#handle) return;
    const busy = this.#agent.status === "running" || this.#command !== undefined;
    if (busy && !this.#turn) {
      this.#turn = { mark: `${this.id}/${randomUUID()}`, jobs: new Set(), subagents: new Set() };
      this.send("began");
    } else if (!busy && this.#turn && !this.cancelling) {
      this.#turn = undefined;
      // The end is told only once the turn is on disk, where a fork or a resume will look for it.
      const { session } = this.#agent;
      const checkpoint = session.seq - 1;
      const saved = this.#ctx.sessions.flush(session).then(
        () => ["ended", { checkpoint }],
        (error) => ["unsaved", { message: error.message, missing: error.code === "ENOENT" }],
      );
      this.#enqueue(async () => this.#notify(...(await saved)));
    }
  }

  /** Tells the service something, in order. */
  send(method, params) {
    if (this.#backlog) this.#enqueue(() => this.#notify(method, params));
    else this.#notify(method, params);
  }

  /** Resolves to the service's answer, or to undefined if the request is withdrawn first. */
  async ask(method, params, signal) {
    const ask = randomUUID();
    const { promise, resolve } = Promise.withResolvers();
    const withdraw = () => {
      this.send("withdrawn", { ask });
      resolve();
    };
    this.#asks.set(ask, resolve);
    signal?.addEventListener("abort", withdraw);
    this.send(method, { ask, ...params });
    try {
      return await promise;
    } finally {
      signal?.removeEventListener("abort", withdraw);
      this.#asks.delete(ask);
    }
  }

  answer({ ask, answer }) {
    this.#asks.get(ask)?.(answer);
  }

  #enqueue(task) {
    const last = Promise.resolve(this.#backlog).then(task).finally(() => {
      if (this.#backlog === last) this.#backlog = undefined;
    });
    this.#backlog = last;
  }

  async #runCommand(line, images) {
    this.#command = new AbortController();
    this.settle();
    const attachments = images.map((image) => ({ type: "image", ...image }));
    // Success and failure alike come as a "command/done" event.
    await this.#ctx.commands
      .execute(this.#agent, line, attachments, this.#command.signal)
      .catch(() => {});
    this.#command = undefined;
    this.settle();
  }

  async #userMessage(text, images) {
    const stored = images.length ? await admitEncodedImages(this.#ctx.attachments, images) : [];
    for (const attachment of stored) this.imageStored(attachment);
    const content = stored.map((attachment) => ({ type: "image", attachment }));
    if (text) content.unshift({ type: "text", text });
    return createUserMessage({ content, source: { kind: "user" } });
  }
}
