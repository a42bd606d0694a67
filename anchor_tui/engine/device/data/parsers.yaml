# vLLM's parsers for each family: `tools` is --tool-call-parser, `reasoning` is --reasoning-parser.
# The first `match` found in a model's lower-cased name wins; failing that, the first that lists
# its config.json's `model_type` under `types`. Every name is in vLLM 0.36.0's registries.
# `guess` marks a model-labelled choice, for a family that has no parser of its own.
- match: r1-distill
  tools: hermes
  reasoning: deepseek_r1
  guess: true
  source: github.com/vllm-project/recipes (DeepSeek-R1), for the reasoning parser
- match: nemotron-super
  tools: llama3_json
  guess: true
  source: the parser of its base model, Llama 3.3
- match: nemotron-3
  types: [nemotron_h]
  tools: qwen3_coder
  reasoning: nemotron_v3
  source: github.com/vllm-project/recipes (Nemotron-3-Nano); vLLM 0.36.0 reasoning/__init__.py
- match: qwen3-coder
  tools: qwen3_coder
  source: github.com/vllm-project/recipes (Qwen3-Coder-480B-A35B-Instruct)
- match: qwen3\.\d
  types: [qwen3_5, qwen3_5_moe]
  tools: qwen3_coder
  reasoning: qwen3
  flags: [--language-model-only]  # leaves out the vision tower, whose buffers are not estimated
  source: github.com/vllm-project/recipes (Qwen3.5-9B, Qwen3.6-27B, Qwen3.8-27B)
- match: qwen3.*instruct
  tools: hermes
  source: github.com/vllm-project/recipes (Qwen3-Next-80B-A3B-Instruct)
- match: qwen3
  types: [qwen3, qwen3_moe]
  tools: hermes
  reasoning: qwen3
  source: github.com/vllm-project/recipes (Qwen3-4B, Qwen3-32B)
- match: qwen2\.5
  types: [qwen2]
  tools: hermes
  source: github.com/QwenLM/Qwen3/discussions/1098
- match: gpt-oss
  types: [gpt_oss]
  tools: openai
  reasoning: openai_gptoss
  source: github.com/vllm-project/recipes (gpt-oss-20b); vLLM 0.36.0 models/config.py
- match: glm-4\.[56]
  types: [glm4_moe]
  tools: glm45
  reasoning: glm45
  source: github.com/vllm-project/recipes (GLM-4.5)
- match: gemma-?4
  types: [gemma4]
  tools: gemma4
  reasoning: gemma4
  flags: [--language-model-only]
  source: github.com/vllm-project/recipes (gemma-4-31B-it)
- match: gemma-?3
  types: [gemma3]
  tools: pythonic
  guess: true
  source: it tends to write calls as Python
- match: mistral|ministral|devstral
  types: [mistral, mistral3, ministral3]
  tools: mistral
  source: github.com/vllm-project/recipes (Ministral-3-14B-Instruct-2512)
- match: llama-3
  tools: llama3_json
  source: docs.vllm.ai/en/latest/features/tool_calling
