"""Downloads a small chat model from Hugging Face, and converts it to llama.cpp's file format."""

import json
import tempfile
from pathlib import Path

import gguf
import numpy as np
import safetensors
from huggingface_hub import hf_hub_download

from omniloop.install.environment import installing, share_dir

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CONTEXT_TOKENS = 65_536
"""Eight times what it was trained on, because the engines' system prompts are long."""

_FILES = ["config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"]


def ensure_weights(progress):
    """Returns the model's GGUF file, which is made on first use and kept in this environment."""
    path = share_dir() / f"{MODEL.rpartition('/')[2]}-Q8_0.gguf"
    with installing("model", progress):
        if not path.exists():
            progress(f"Downloading and converting {MODEL}")
            with tempfile.TemporaryDirectory(dir=share_dir()) as scratch:
                for name in _FILES:
                    hf_hub_download(MODEL, name, local_dir=scratch)
                _convert(Path(scratch), draft := Path(scratch, path.name))
                draft.rename(path)
    return path


def _convert(source, target):
    config = json.loads((source / "config.json").read_bytes())
    writer = gguf.GGUFWriter(target, "llama")
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_context_length(CONTEXT_TOKENS)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    _add_tokenizer(writer, source)
    _add_tensors(writer, source, config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _add_tokenizer(writer, source):
    tokenizer = json.loads((source / "tokenizer.json").read_bytes())
    ids = tokenizer["model"]["vocab"]
    special = {token["content"] for token in tokenizer["added_tokens"]}
    tokens = sorted(ids, key=ids.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens]
    )
    # The merges, the ids of the special tokens and the chat template.
    gguf.SpecialVocab(source, load_merges=True).add_to_gguf(writer, quiet=True)


def _add_tensors(writer, source, config):
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for name, tensor in safetensors.deserialize((source / "model.safetensors").read_bytes()):
        raw = np.frombuffer(tensor["data"], np.uint8)
        values = gguf.dequantize(raw, gguf.GGMLQuantizationType[tensor["dtype"]])
        values = values.reshape(tensor["shape"])
        if count := heads.get(name.split(".")[-2]):
            values = _interleaved(values, count)
        kind = gguf.GGMLQuantizationType["Q8_0" if values.ndim == 2 else "F32"]
        writer.add_tensor(
            names.get_name(name, try_suffixes=[".weight"]),
            gguf.quantize(values, kind),
            raw_dtype=kind,
        )


def _interleaved(rows, heads):
    """llama.cpp rotates neighbouring rows of a head, where Hugging Face pairs its two halves."""
    return rows.reshape(heads, 2, -1, rows.shape[1]).swapaxes(1, 2).reshape(rows.shape)
