# What a family of models needs. The first `match` found in a model's lower-cased name wins.
# `thinking_switch` means that the chat template reads `enable_thinking`.
- match: r1-distill
  quirks:
    system_role: fold_into_user
    strip_think: true
    temperature: 0.6
    system_suffix: If your reasoning goes in circles, stop and mark your answer LOW-CONFIDENCE.
- match: nemotron-super
  quirks: {think_toggle: nemotron, strip_think: true, temperature: 0}
- match: qwen3-coder|qwen3.*instruct
- match: qwen3\.\d
  thinking_switch: true
- match: qwen3
  quirks: {think_toggle: qwen3, strip_think: true, sampling_thinking: {top_p: 0.95, top_k: 20}}
- match: gemma-?4
  thinking_switch: true
- match: gemma-?[23]
  quirks:
    system_role: fold_into_user
    system_suffix: &guardrail If the task lacks something you need, say so. Do not guess.
- match: mistral-small
  quirks: {temperature: 0.15, system_suffix: *guardrail}
- match: devstral
  quirks: {temperature: 0.15}
- match: nemotron-3|glm-4\.5
  thinking_switch: true
