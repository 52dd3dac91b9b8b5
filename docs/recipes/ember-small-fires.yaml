# The params.yaml of the shipped model's third phase. Keys that are left out take their defaults. See ../model-card.md.
variants: [ember]
train:
  scales: [0.65, 1.0]
  mosaic: 0.15
  paste: 0.4
  hard_negatives: 0.12
  epochs: 4
  batch: 32
  learning_rate: 0.0003
  start_from: fine-tuned.safetensors
  distill_start: false
  frozen_stages: 1
  frozen_norms: true
