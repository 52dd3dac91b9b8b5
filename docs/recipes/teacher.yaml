# The params.yaml of the shipped model's teacher. Keys that are left out take their defaults. See ../model-card.md.
variants: [ember-teacher]
train:
  scales: [0.75, 1.55]
  mosaic: 0.5
  paste: 0
  hard_negatives: 0
  epochs: 16
  batch: 64
  learning_rate: 0.003
  start_from: scratch
