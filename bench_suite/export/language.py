"""Text and speech models from transformers."""

from typing import Any

import torch
import transformers

from bench_suite.export.example import EXAMPLE_BATCH, Example


def text_inputs(vocabulary: int, tokens: int) -> dict[str, Any]:
    mask = torch.ones(EXAMPLE_BATCH, tokens, dtype=torch.int64)
    mask[0, tokens // 2 :] = 0
    return {"input_ids": torch.randint(vocabulary, mask.shape), "attention_mask": mask}


def bert(tokens: int = 128, classifies: bool = False, **options: object) -> Example:
    config = transformers.BertConfig(**options)
    inputs = text_inputs(config.vocab_size, tokens)
    inputs["token_type_ids"] = torch.randint(config.type_vocab_size, (EXAMPLE_BATCH, tokens))
    module = (transformers.BertForSequenceClassification if classifies else transformers.BertModel)(config)
    outputs = ["logits"] if classifies else ["last_hidden_state", "pooler_output"]
    return Example(module, inputs, outputs, residual_layers=("output.dense",))


def bert_large(tokens: int) -> Example:
    return bert(tokens, hidden_size=1024, num_hidden_layers=24, num_attention_heads=16, intermediate_size=4096)


def distilgpt2() -> Example:
    config = transformers.GPT2Config(n_layer=6, use_cache=False)
    return Example(transformers.GPT2LMHeadModel(config), text_inputs(config.vocab_size, 128), ["logits"], ("c_proj",))


def tinyllama(layers: int) -> Example:
    config = transformers.LlamaConfig(
        hidden_size=2048, intermediate_size=5632, num_hidden_layers=layers, num_key_value_heads=4, use_cache=False
    )
    inputs = text_inputs(config.vocab_size, 128)
    return Example(transformers.LlamaForCausalLM(config), inputs, ["logits"], ("o_proj", "down_proj"))


def fastchat_t5(layers: int) -> Example:
    config = transformers.T5Config(
        d_model=2048, d_ff=5120, num_heads=32, num_layers=layers, feed_forward_proj="gated-gelu", use_cache=False
    )
    config._attn_implementation = "eager"  # torch cannot export the fused one with a position bias
    inputs = text_inputs(config.vocab_size, 128)
    inputs["decoder_input_ids"] = torch.randint(config.vocab_size, (EXAMPLE_BATCH, 32))
    outputs = ["logits", "encoder_last_hidden_state"]
    # T5 does not scale its scores, so its queries are trained small.
    return Example(transformers.T5ForConditionalGeneration(config), inputs, outputs, (".o", ".wo", ".q"))


def _whisper_tiny() -> Any:
    return transformers.WhisperForConditionalGeneration(transformers.WhisperConfig(use_cache=False))


def whisper_encoder() -> Example:
    inputs = {"input_features": torch.randn(EXAMPLE_BATCH, 80, 3000)}
    return Example(_whisper_tiny().model.encoder, inputs, ["last_hidden_state"], ("out_proj", "fc2"))


class WhisperDecoder(torch.nn.Module):
    def __init__(self, whole: Any) -> None:
        super().__init__()
        self.decoder, self.proj_out = whole.model.decoder, whole.proj_out

    def forward(self, input_ids: Any, encoder_hidden_states: Any) -> Any:
        decoded = self.decoder(input_ids, encoder_hidden_states=encoder_hidden_states, use_cache=False)
        return self.proj_out(decoded.last_hidden_state)


def whisper_decoder() -> Example:
    module = WhisperDecoder(_whisper_tiny())
    inputs = {
        "input_ids": torch.randint(module.proj_out.out_features, (EXAMPLE_BATCH, 32)),
        "encoder_hidden_states": torch.randn(EXAMPLE_BATCH, 1500, 384),
    }
    return Example(module, inputs, ["logits"], ("out_proj", "fc2"))
