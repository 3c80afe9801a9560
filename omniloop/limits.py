"""Every fixed size limit. Those that an operator can change are in `omniloop.config`."""

KIB = 1 << 10
MIB = 1 << 20

# What a host may send.
MAX_PROMPT_BYTES = 1_000_000  # Codex refuses more than 2**20 characters.
MAX_PROMPT_BLOCKS = 100
MAX_ATTACHMENT_BYTES = 10 * MIB
MAX_PROMPT_ATTACHMENT_BYTES = 20 * MIB
MAX_INSTRUCTIONS_BYTES = 100_000
MAX_RESPONSE_BYTES = 100_000
MAX_NAME_BYTES = 1000  # titles, ids, model names
MAX_PATH_BYTES = 4096
MAX_PAGE_SIZE = 500
MAX_RPC_BYTES = 32 * MIB

# What an engine may emit. A batch stops growing at its limit, so a batch and one more event
# stay under the 4 MiB that a gRPC client takes by default.
MAX_BATCH_BYTES = 1 * MIB
MAX_MESSAGE_BYTES = 2 * MIB
MAX_MESSAGE_BLOCKS = 1000
MAX_REMARK_BYTES = 16 * KIB  # notices, failures, titles
MAX_NATIVE_EVENT_BYTES = 256 * KIB
MAX_LIVE_OUTPUT_BYTES = 256 * KIB  # for each tool call
MAX_NATIVE_LINE_BYTES = 64 * MIB
MAX_EVENT_BYTES = MAX_MESSAGE_BYTES + MIB // 2
MAX_STREAMED_BYTES = MAX_EVENT_BYTES - 64 * KIB  # one message's blocks, with their ids and names
