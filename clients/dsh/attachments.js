// Carries the content of messages between dsh's store and the router's.

import { LlmError } from "@deepseek-ai/dsh-llm";

/** A file that is no image is given by its path, after these words. */
export const ATTACHED = "Attached: ";

export async function toRouter({ ctx, router }, content, signal) {
  const blocks = [];
  const store = ctx.get("attachments");
  for (const { type, text, attachment } of content) {
    if (type === "text") blocks.push({ text });
    else if (type === "file") blocks.push({ text: `${ATTACHED}${store.fileHostPath(attachment)}` });
    else if (type === "image") {
      const data = Buffer.from((await store.readImage(attachment, signal)).data).toString("base64");
      const stored = await router.call("POST", "/v1/attachments", { data }, signal);
      blocks.push({ image: { id: stored.attachment.id } });
    } else throw new LlmError(`An engine cannot be given a block of ${type}.`, "UNSUPPORTED");
  }
  return blocks.filter(({ text }) => text !== "");
}

export async function toDsh({ ctx, router }, content, signal) {
  const blocks = [];
  for (const { text, image } of content) {
    if (text) blocks.push({ type: "text", text });
    if (!image) continue;
    try {
      const path = `/v1/attachments/${image.id}?alt=media`;
      const data = await router.bytes("GET", path, undefined, signal);
      const saved = await ctx.get("attachments").saveImage({ data, mediaType: image.mediaType });
      blocks.push({ type: "image", attachment: saved });
    } catch (error) {
      signal.throwIfAborted();
      blocks.push({ type: "text", text: `[An image was left out. ${error.message}]` });
    }
  }
  return blocks;
}
