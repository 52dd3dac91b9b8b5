import pytest
from scipy.stats import chi2

from emberwatch.utils.rates import compute_rate_interval


@pytest.mark.parametrize("count", [1, 2, 36, 1000, 20_000])
def test_interval_matches_the_chi_squared_formula(count):
    expected = chi2.ppf(0.025, 2 * count) / 2, chi2.ppf(0.975, 2 * count + 2) / 2
    assert compute_rate_interval(count, 1) == pytest.approx(expected, rel=1e-6)


def test_no_event_in_forty_minutes_allows_over_a_hundred_a_day():
    assert compute_rate_interval(0, 40 / 1440) == pytest.approx((0, 107.85), abs=0.01)
