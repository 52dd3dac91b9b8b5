# Every setting of the pipeline. Change one here or with `emberwatch run --set train.epochs=50`:
# the next run repeats only the stages that it affects.

variants: [ember]           # each is trained and registered; `emberwatch variants` lists them
custom_variants: {}         # your own, such as  narrow: {base: yolov5s, width: 0.25}

validate:
  max_set_aside: 0.05       # the fraction of a source that may be unusable before the run stops

split:
  val: 0.1
  test: 0.1
  seed: 0

train:
  size: 416                 # the longer side that the network sees
  scales: [0.75, 1.25]      # batches are drawn between these multiples of the size
  epochs: 30
  minutes: null             # a time budget; whichever of the two ends first sets the schedule
  batch: 32
  learning_rate: null       # null: chosen by whether training starts from scratch
  mosaic: 0.3               # the fraction of training images that are mosaics of four
  paste: 0.25               # the fraction that are small patches on a fire-free image
  hard_negatives: 0.08      # the fraction of each batch drawn from the negatives that the model scores highest
  distill_start: true       # without a teacher, distill from the starting weights, so that fine-tuning does not forget
  frozen_stages: 0          # backbone stages that are not trained
  frozen_norms: false       # keep the statistics of the batch norms: faster, and forgets less
  start_from: shipped       # shipped, scratch, a weights file, or a registered version (models:/emberwatch/3)
  teacher: null             # a weights file to distil from
  device: auto
  seed: 0

emphasis:                   # the training images of one source are oversampled, so that a few frames have an effect
  source: label-studio      # a directory in data/
  share: 0.25               # their fraction of each epoch; 0 disables it
  max_repeats: 20

demo:                       # while data/ holds only the generated scenes
  size: 128                 # replaces train.size
  minutes: 0.25             # replaces a train.minutes that is null

export:
  int8: true
  max_int8_loss: 0.01       # the float model ships if INT8 costs more mAP50 than this
  calibration_images: 128

verifier:                   # the second opinion before each alarm; its head is refitted in every run
  enabled: true
  max_crops: 600            # crops from labelled images, and again from marked alarms; each takes 0.1 s of a core, once
  recall: 0.97              # the fraction of true detections that its threshold must accept
  trust_marks: false        # true: also learn from false-alarm marks whose crops look like fire
  scratch_candidates: 0     # above 0: fit a new head on that many detections, instead of adapting the starting one

plumes:                     # the distant-smoke network, fine-tuned if towers/ has sequences
  steps: 600
  learning_rate: 0.001

registry:
  tracking_uri: null        # null: mlflow.db in this directory. MLFLOW_TRACKING_URI overrides it
  name: emberwatch          # models trained on the generated scenes go under <name>-demo

gate:
  min_images: 30            # fewer held-out images with fire or smoke cannot tell two models apart
  min_negatives: 20         # fewer held-out images without them cannot show the false-alarm rate
  approval: false           # true: a model that passes waits for `emberwatch promote`
  confidence: 0.95          # a loss is real when this fraction of paired resamples shows it
  # Refused: a real loss above `tolerated`, and any loss above `limit`, even if it may be chance. 0.01 is a point.
  map50: {tolerated: 0.01, limit: 0.05}
  recall: {tolerated: 0.02, limit: 0.05}
  false_alarms: {tolerated: 0.05, limit: 0.15}
  max_latency_ms: 200       # the budget for a frame on this machine; null: none

schedule:                   # cron lines for `emberwatch schedule`, in this machine's time zone
  monitoring: "0 * * * *"
  retraining: "0 2 * * *"

scale:                      # where the work is done; changing this repeats no stage
  processes: 1              # training processes on this machine: one for each GPU
  torchrun: null            # its options, to add other machines: "--nnodes 2 --master-addr 10.0.0.1"
  work_pool: null           # a Prefect work pool, whose workers train the variants in parallel
