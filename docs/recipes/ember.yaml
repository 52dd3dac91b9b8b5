# The params.yaml of the shipped model. Keys that are left out take their defaults. See ../model-card.md.
variants: [ember]
train:
  scales: [0.7, 1.5]
  mosaic: 0.5
  paste: 0
  hard_negatives: 0
  epochs: 236
  batch: 128
  learning_rate: 0.0035
  start_from: scratch
  teacher: teacher.safetensors
