# The stages of the pipeline. `emberwatch run` runs them through Prefect; after that, `dvc repro` works as well.
#
# `emberwatch run` keeps three things in .emberwatch/ up to date: `python` starts the interpreter that has Emberwatch,
# code/<stage>/ links to the library's modules that a stage imports, and inputs/ has digests of external inputs.

vars:
  - python: .emberwatch/python
  - code: .emberwatch/code

stages:
  ingest:
    cmd: ${python} stages/ingest.py
    deps: [stages/ingest.py, "${code}/ingest", data]
    outs: [build/manifest]
    metrics: [reports/data/ingest.json]

  validate:
    cmd: ${python} stages/validate.py
    deps: [stages/validate.py, "${code}/validate", build/manifest]
    params: [validate]
    outs: [reports/data/expectations]
    metrics: [reports/data/validate.json]

  split:
    cmd: ${python} stages/split.py
    deps: [stages/split.py, "${code}/split", build/manifest, reports/data/validate.json]
    params: [split]
    outs:
      - build/splits
      - split-record.json: {cache: false, persist: true}
    metrics: [reports/data/split.json]

  start:
    foreach: ${variants}
    do:
      cmd: ${python} stages/start.py ${item}
      deps: [stages/start.py, "${code}/start", .emberwatch/inputs/weights]
      params: [custom_variants, train.start_from, train.teacher]
      outs: ["build/models/${item}/start"]

  anchors:
    foreach: ${variants}
    do:
      cmd: ${python} stages/anchors.py ${item}
      deps:
        - stages/anchors.py
        - ${code}/anchors
        - build/splits/train.jsonl
        - build/models/${item}/start/variant.json
      params: [train.size, train.seed, demo.size]
      metrics: ["build/anchors/${item}.json"]

  describe:
    cmd: ${python} stages/describe.py
    deps: [stages/describe.py, "${code}/describe", build/manifest, build/splits, build/anchors]
    params: [variants]
    outs: [reports/data/report.html]

  train:
    foreach: ${variants}
    do:
      cmd: ${python} stages/train.py ${item}
      deps:
        - stages/train.py
        - ${code}/train
        - build/splits/train.jsonl
        - build/splits/val.jsonl
        - build/anchors/${item}.json
        - build/models/${item}/start
      params: [train, emphasis, demo]
      outs: ["build/models/${item}/weights.safetensors"]
      plots:
        - reports/models/${item}/history.json: {x: epoch, y: loss, title: "Training loss of ${item}"}

  evaluate:
    foreach: ${variants}
    do:
      cmd: ${python} stages/evaluate.py ${item}
      deps:
        - stages/evaluate.py
        - ${code}/evaluate
        - build/splits/val.jsonl
        - build/models/${item}/weights.safetensors
      outs:
        - reports/models/${item}/val/curves.csv
        - reports/models/${item}/val/slices.json
      metrics: ["reports/models/${item}/val/metrics.json"]
      plots:
        - reports/models/${item}/val/pr_fire.csv: {x: recall, y: precision, title: "Fire, ${item}"}
        - reports/models/${item}/val/pr_smoke.csv: {x: recall, y: precision, title: "Smoke, ${item}"}
        - reports/models/${item}/val/confusion.csv: {x: actual, y: predicted, template: confusion}
        - reports/models/${item}/val/pictures

  fuse:
    foreach: ${variants}
    do:
      cmd: ${python} stages/fuse.py ${item}
      deps:
        - stages/fuse.py
        - ${code}/fuse
        - build/splits/val.jsonl
        - build/models/${item}/weights.safetensors
      outs: ["build/models/${item}/fused.safetensors"]
      metrics: ["reports/models/${item}/fuse.json"]

  export:
    foreach: ${variants}
    do:
      cmd: ${python} stages/export.py ${item}
      deps:
        - stages/export.py
        - ${code}/export
        - build/splits/train.jsonl
        - build/splits/val.jsonl
        - build/models/${item}/fused.safetensors
      params: [export]
      outs: ["build/models/${item}/model.onnx"]
      metrics: ["reports/models/${item}/export.json"]

  verifier:
    foreach: ${variants}
    do:
      cmd: ${python} stages/verifier.py ${item}
      deps:
        - stages/verifier.py
        - ${code}/verifier
        - data
        - build/splits/train.jsonl
        - build/splits/val.jsonl
        - build/models/${item}/start
        - build/models/${item}/model.onnx
      params: [verifier]
      outs: ["build/models/${item}/verified.onnx"]
      metrics: ["reports/models/${item}/verifier.json"]

  plumes:
    foreach: ${variants}
    do:
      cmd: ${python} stages/plumes.py ${item}
      deps:
        - stages/plumes.py
        - ${code}/plumes
        - towers
        - build/models/${item}/start
        - build/models/${item}/verified.onnx
      params: [plumes]
      outs: ["build/models/${item}/final.onnx"]
      metrics: ["reports/models/${item}/plumes.json"]

  # register, gate and promote act on MLflow. `persist` stops DVC from restoring them from its run cache.
  register:
    foreach: ${variants}
    do:
      cmd: ${python} stages/register.py ${item}
      deps:
        - stages/register.py
        - ${code}/register
        - .emberwatch/inputs/tracking
        - data
        - build/splits
        - build/models/${item}/final.onnx
        - reports/data/report.html
        - reports/models/${item}
      params: [registry]
      outs:
        - build/registered/${item}.json: {cache: false, persist: true}

  gate:
    cmd: ${python} stages/gate.py
    deps: [stages/gate.py, "${code}/gate", data, build/splits/test.jsonl, build/registered]
    params: [variants, gate]
    outs:
      - build/decision.json: {cache: false, persist: true}

  bento:
    cmd: ${python} stages/bento.py
    deps:
      - stages/bento.py
      - ${code}/bento
      - .emberwatch/inputs/champion
      - serving
      - build/registered
      - build/decision.json
    outs: [build/bento]

  promote:
    cmd: ${python} stages/promote.py
    deps: [stages/promote.py, "${code}/promote", build/registered, build/decision.json, build/bento]
    outs:
      - build/outcome.json: {cache: false, persist: true}
