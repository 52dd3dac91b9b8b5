"""Fitting of the verifier's head on stored features."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from emberwatch.boxes import FloatArray
from emberwatch.runtime.verifier import VerifierHead

HIDDEN_SIZE = 128
BATCH_SIZE = 512
FEATURE_DROPOUT = 0.5
WEIGHT_DECAY = 0.1


def fit_verifier_head(
    features: FloatArray,
    targets: FloatArray,
    weights: FloatArray | None = None,
    start: VerifierHead | None = None,
    step_count: int = 2000,
    learning_rate: float = 1e-3,
    device: str | torch.device = "cpu",
    seed: int = 0,
) -> VerifierHead:
    """Fit a head on `features` (n, FEATURE_COUNT) to `targets` in 0 to 1, drawing rows in proportion to `weights`.

    With `start`, fitting continues from that head and keeps its threshold. Otherwise the threshold is 0.
    """
    torch.manual_seed(seed)
    inputs, target_values = (torch.as_tensor(array, device=device).float() for array in (features, targets))
    row_weights = torch.as_tensor(np.ones(len(features)) if weights is None else weights, device=device).float()
    mean, std = inputs.mean(0), inputs.std(0) + 1e-3
    inputs = (inputs - mean) / std
    hidden_size = len(start.hidden_bias) if start else HIDDEN_SIZE
    hidden, output = nn.Linear(inputs.shape[1], hidden_size, device=device), nn.Linear(hidden_size, 1, device=device)
    if start:
        _load_head(start, hidden, output, mean, std)
    model = nn.Sequential(nn.Dropout(FEATURE_DROPOUT), hidden, nn.ReLU(), output)
    optimizer = torch.optim.AdamW(model.parameters(), learning_rate, weight_decay=0 if start else WEIGHT_DECAY)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0.01, step_count)
    for rows in torch.multinomial(row_weights, step_count * BATCH_SIZE, replacement=True).split(BATCH_SIZE):
        functional.binary_cross_entropy_with_logits(model(inputs[rows])[:, 0], target_values[rows]).backward()
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
    weight = hidden.weight / std  # the standardization is folded into the first layer
    arrays = (tensor.detach().cpu().numpy() for tensor in (weight.T, hidden.bias - weight @ mean, output.weight[0]))
    hidden_weight, hidden_bias, output_weight = arrays
    return VerifierHead(hidden_weight, hidden_bias, output_weight, output.bias.item(), start.threshold if start else 0)


def calibrate_verifier_head(head: VerifierHead, positive_features: FloatArray, recall: float) -> VerifierHead:
    """Return `head` with the threshold that accepts the fraction `recall` of `positive_features`."""
    return replace(head, threshold=float(np.quantile(head.compute_logits(positive_features), 1 - recall)))


@torch.no_grad()
def _load_head(head: VerifierHead, hidden: nn.Linear, output: nn.Linear, mean: Tensor, std: Tensor) -> None:
    weight = torch.as_tensor(head.hidden_weight.T, device=mean.device)
    hidden.weight.copy_(weight * std)
    hidden.bias.copy_(torch.as_tensor(head.hidden_bias, device=mean.device) + weight @ mean)
    output.weight.copy_(torch.as_tensor(head.output_weight))
    output.bias.fill_(head.output_bias)
