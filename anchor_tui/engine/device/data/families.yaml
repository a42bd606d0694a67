# Quirks that a family of models needs in its entry. Sampling and thinking need none: they follow
# the fleet's own table. The first `match` found in a model's lower-cased name wins.
- match: r1-distill
  quirks:
    system_role: fold_into_user
    system_suffix: If your reasoning goes in circles, stop and mark your answer LOW-CONFIDENCE.
- match: nemotron-super
  quirks: {think_toggle: nemotron, temperature: 0}
- match: gemma-?[23]
  quirks:
    system_role: fold_into_user
    system_suffix: &guardrail If the task lacks something you need, say so. Do not guess.
- match: mistral-small
  quirks: {temperature: 0.15, system_suffix: *guardrail}
