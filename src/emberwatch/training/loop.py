"""The training loop: a budget of epochs or minutes, periodic validation, and resumption after a kill."""

import hashlib
import math
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor
from tqdm import tqdm

from emberwatch.boxes import FloatArray
from emberwatch.errors import EmberwatchError
from emberwatch.evaluation.metrics.average_precision import compute_map50
from emberwatch.models.network import DetectionNetwork
from emberwatch.models.serialization import save_network
from emberwatch.models.variants import Variant
from emberwatch.sample import Sample
from emberwatch.training.checkpoint import Checkpoint, TrainingState
from emberwatch.training.dataset import BatchDataset
from emberwatch.training.devices import select_device
from emberwatch.training.distributed import DistributedContext, join_process_group
from emberwatch.training.initialization import initialize_network, interpolate_weights, load_teacher
from emberwatch.training.sampler import StepSampler
from emberwatch.training.settings import TrainSettings
from emberwatch.training.torch_engine import predict_samples
from emberwatch.training.trainer import Trainer

SCRATCH_LEARNING_RATE, FINE_TUNING_LEARNING_RATE = 4e-3, 4e-4
CHECKPOINT_INTERVAL_S = 30.0
VALIDATION_COUNT = 4


def train_network(
    variant: Variant,
    anchors: FloatArray,
    train: Sequence[Sample],
    val: Sequence[Sample],
    settings: TrainSettings,
    weights: Path,
    checkpoint: Path,
    fingerprint: str = "",
) -> list[dict[str, float]]:
    """Train, write the averaged network to `weights`, and return a row of metrics for each epoch.

    `settings.start_from` is `scratch` or a weights file. A killed run resumes from `checkpoint` if nothing that it
    depends on has changed, `fingerprint` included. Under `torchrun`, every process calls this; all but rank zero
    write nothing and return no rows.
    """
    if not any(sample.weight for sample in train):
        raise EmberwatchError("There are no training images. Add some with `emberwatch data add`.")
    start_path = None if settings.start_from == "scratch" else Path(settings.start_from)
    input_paths = [Path(path) for path in (start_path, settings.teacher) if path]
    fingerprint = _compute_fingerprint([variant, anchors.tolist(), settings, fingerprint], train, input_paths)
    with join_process_group(select_device(settings.device)) as context:
        _validate_process_group(context, settings, fingerprint)
        torch.manual_seed(settings.seed)
        network = initialize_network(variant, anchors, train, settings, start_path)
        learning_rate = settings.learning_rate or (FINE_TUNING_LEARNING_RATE if start_path else SCRATCH_LEARNING_RATE)
        teacher = load_teacher(network, settings, start_path)
        trainer = Trainer(network, teacher, learning_rate, context, settings.frozen_norms and start_path is not None)
        run_checkpoint = Checkpoint(checkpoint, fingerprint, trainer, StepSampler(train, settings, context))
        dataset = BatchDataset(train, settings, variant.multiple, context)
        history = _run_schedule(run_checkpoint, dataset, val if context.is_rank_zero else [], settings, context)
    if not context.is_rank_zero:
        return []
    save_network(_select_network(trainer.ema_network, start_path, val, history[-1]), weights)
    checkpoint.unlink(missing_ok=True)
    return history


def _run_schedule(
    checkpoint: Checkpoint,
    dataset: BatchDataset,
    val: Sequence[Sample],
    settings: TrainSettings,
    context: DistributedContext,
) -> list[dict[str, float]]:
    """Take the steps that remain of the budget, and return the whole history."""
    trainer, sampler, state = checkpoint.trainer, checkpoint.sampler, checkpoint.restore_state(context)
    batches = dataset.stream_batches(sampler.plan_steps(state.step))
    progress = _compute_progress(state, settings, sampler.steps_per_epoch)
    validation_count, epoch_start_s, saved_at = int(progress * VALIDATION_COUNT), state.seconds, time.monotonic()
    step_losses = []
    with _make_progress_bar(trainer.network.variant.name, progress, context.is_rank_zero) as progress_bar:
        while progress < 1:
            started_at, batch = time.monotonic(), next(batches)
            losses, top_scores = trainer.train_step(batch, state.step, progress)
            sampler.record_scores(batch.negative_indices, top_scores)
            step_losses.append(losses)
            state.step += 1
            state.seconds += context.broadcast_value(time.monotonic() - started_at)
            progress = _compute_progress(state, settings, sampler.steps_per_epoch)
            if state.step % sampler.steps_per_epoch == 0 or progress >= 1:
                row = {
                    "epoch": math.ceil(state.step / sampler.steps_per_epoch),
                    "seconds": state.seconds,
                    "images_per_second": len(step_losses) * settings.batch / (state.seconds - epoch_start_s),
                    **_average_losses(step_losses, context),
                }
                if val and int(progress * VALIDATION_COUNT) > validation_count:
                    validation_count = int(progress * VALIDATION_COUNT)
                    row["val_map50"] = compute_map50(val, predict_samples(trainer.ema_network, val))
                state.history.append(row)
                step_losses, epoch_start_s = [], state.seconds
                progress_bar.set_postfix_str(_format_history(state.history), refresh=False)
            progress_bar.update(progress - progress_bar.n)
            if context.is_rank_zero and time.monotonic() - saved_at > CHECKPOINT_INTERVAL_S:
                checkpoint.save_state(state)
                saved_at = time.monotonic()
    return state.history


def _compute_progress(state: TrainingState, settings: TrainSettings, steps_per_epoch: int) -> float:
    epoch_progress = state.step / (settings.epochs * steps_per_epoch)
    time_progress = state.seconds / 60 / (settings.minutes or math.inf)
    return min(1, max(epoch_progress, time_progress))


def _average_losses(step_losses: list[dict[str, Tensor]], context: DistributedContext) -> dict[str, float]:
    means = {name: torch.stack([losses[name] for losses in step_losses]).mean() for name in step_losses[0]}
    context.average_tensors(list(means.values()))
    values = {name: mean.item() for name, mean in means.items()}
    if not math.isfinite(sum(values.values())):
        raise EmberwatchError("Training diverged: the loss is not finite. Lower train.learning_rate.")
    return {"loss": sum(values.values()), **values}


def _select_network(
    trained: DetectionNetwork, start_path: Path | None, val: Sequence[Sample], last_row: dict[str, float]
) -> DetectionNetwork:
    """Return `trained` or its mean with the starting weights, whichever validates better. `last_row` gets both."""
    mean_network = interpolate_weights(trained, start_path) if start_path and val else None
    if mean_network is None:
        return trained
    last_row["val_map50_halfway"] = compute_map50(val, predict_samples(mean_network, val))
    return mean_network if last_row["val_map50_halfway"] > last_row["val_map50"] else trained


def _validate_process_group(context: DistributedContext, settings: TrainSettings, fingerprint: str) -> None:
    if settings.batch < context.world_size:
        raise EmberwatchError(f"train.batch must be at least the process count, {context.world_size}.")
    if context.broadcast_value(fingerprint) != fingerprint:
        raise EmberwatchError(f"Rank {context.rank} has other data or settings than rank 0. Update its clone.")


def _compute_fingerprint(values: list[object], samples: Sequence[Sample], paths: list[Path]) -> str:
    digest = hashlib.sha256(repr(values).encode())
    for sample in samples:
        digest.update(repr((sample.image.name, sample.annotated, sample.weight)).encode())
        digest.update(sample.boxes.tobytes() + sample.labels.tobytes())
    for path in paths:
        digest.update(path.read_bytes())
    return digest.hexdigest()


def _make_progress_bar(name: str, progress: float, is_visible: bool) -> tqdm:
    interval_s = 0.2 if sys.stderr.isatty() else 20
    return tqdm(
        desc=f"Training {name}",
        total=1,
        initial=progress,
        bar_format="{desc} {percentage:3.0f}%|{bar:24}| {elapsed}<{remaining}{postfix}",
        mininterval=interval_s,
        maxinterval=interval_s,
        disable=not is_visible,
    )


def _format_history(history: list[dict[str, float]]) -> str:
    text = "epoch {epoch}, loss {loss:.2f}, {images_per_second:.0f} images/s".format(**history[-1])
    scores = [row["val_map50"] for row in history if "val_map50" in row]
    return f"{text}, validation mAP50 {scores[-1]:.3f}" if scores else text
