// Turns functions into a session's host tools.

import type { HostToolCall, HostToolInput, HostToolResultInput } from "./schema.js";

type Checked<Value> = { value: Value; issues?: undefined } | { issues: readonly object[] };

/** A schema of a library that has Standard JSON Schema, such as Zod, ArkType or Valibot. */
export interface TypedSchema<Value = unknown> {
  "~standard": {
    validate(value: unknown): Checked<Value> | Promise<Checked<Value>>;
    jsonSchema: { input(options: { target: "draft-2020-12" }): object };
  };
}

/** A typed schema, or a plain JSON Schema. */
export type Schema<Value = unknown> =
  TypedSchema<Value> | { "~standard"?: undefined; [keyword: string]: unknown };

export interface Tool<Input = never> {
  description: string;
  /** Default: it takes no arguments. */
  inputSchema?: Schema;
  /** Default: 300. */
  timeoutSeconds?: number;
  /** The model is given what this returns or throws. `signal` tells that nobody waits any more. */
  execute(input: Input, options: { signal: AbortSignal }): unknown;
}

export type Tools = Record<string, Tool>;

const MAX_RESULT_BYTES = 99_000;

/** Gives `execute` the type of its schema. */
export const tool = <Input>(definition: Tool<Input> & { inputSchema?: Schema<Input> }): Tool =>
  definition;

export function schemaText(schema: Schema | undefined): string {
  const plain = schema?.["~standard"]?.jsonSchema.input({ target: "draft-2020-12" }) ?? schema;
  return plain ? JSON.stringify(plain) : "";
}

/** Reads JSON that the router has checked. A typed schema may add defaults, or refuse it. */
export async function parse<Value>(text: string, schema?: Schema<Value>): Promise<Value> {
  const value = JSON.parse(text);
  const checked: Checked<Value> = (await schema?.["~standard"]?.validate(value)) ?? { value };
  if (checked.issues) throw new TypeError(JSON.stringify(checked.issues));
  return checked.value;
}

export const declare = (tools: Tools): HostToolInput[] =>
  Object.entries(tools).map(([name, { description, inputSchema, timeoutSeconds = 0 }]) => ({
    name,
    description,
    inputSchema: schemaText(inputSchema),
    timeoutSeconds,
  }));

export async function run(
  tool: Tool,
  call: HostToolCall,
  signal: AbortSignal,
): Promise<HostToolResultInput> {
  try {
    const input = await parse(call.arguments, tool.inputSchema);
    const value = await tool.execute(input as never, { signal });
    return { text: capped(typeof value === "string" ? value : JSON.stringify(value ?? null)) };
  } catch (error) {
    return { text: capped(String(error)), isError: true };
  }
}

function capped(text: string): string {
  const bytes = new Uint8Array(MAX_RESULT_BYTES);
  const { read, written } = new TextEncoder().encodeInto(text, bytes);
  const mark = read < text.length ? "\n[omniloop: cut here, at the size limit]" : "";
  return new TextDecoder().decode(bytes.subarray(0, written)) + mark;
}
