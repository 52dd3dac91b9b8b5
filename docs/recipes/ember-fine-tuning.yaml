# The params.yaml of the shipped model's second phase. Keys that are left out take their defaults. See ../model-card.md.
variants: [ember]
train:
  scales: [0.7, 1.0]
  epochs: 5
  learning_rate: 0.0007
  start_from: distilled.safetensors
  distill_start: false
  frozen_stages: 1
verifier:
  scratch_candidates: 7400
