"""Confidence intervals for rates of rare events, such as false alarms per camera-day."""

import math
from functools import lru_cache

ALPHA = 0.05
BISECTION_STEP_COUNT = 40
TAIL_SIGMAS = 12  # Poisson terms further below the count than this are negligible


def compute_rate_interval(count: int, exposure: float) -> tuple[float, float]:
    """Return the exact (Garwood) 95% Poisson interval of `count / exposure`, in events per unit of `exposure`.

    A `count` of 0 has no lower tail, so its interval is one-sided: up to 3.0 / `exposure`.
    """
    if exposure <= 0:
        return 0.0, math.inf
    if count == 0:
        return 0.0, -math.log(ALPHA) / exposure
    return _solve_mean(count - 1, 1 - ALPHA / 2) / exposure, _solve_mean(count, ALPHA / 2) / exposure


@lru_cache(maxsize=4096)
def _solve_mean(count: int, probability: float) -> float:
    """Return the Poisson mean for which P(X <= `count`) equals `probability`."""
    spread = TAIL_SIGMAS * math.sqrt(count + 1)
    low, high = max(0.0, count - spread), count + spread
    log_factorials = [(k, math.lgamma(k + 1)) for k in range(int(low), count + 1)]
    for _ in range(BISECTION_STEP_COUNT):
        mean = (low + high) / 2
        log_mean = math.log(mean)
        if sum(math.exp(k * log_mean - mean - log_factorial) for k, log_factorial in log_factorials) > probability:
            low = mean
        else:
            high = mean
    return (low + high) / 2
