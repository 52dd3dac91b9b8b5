from emberwatch.utils.backoff import Backoff


def test_delay_doubles_up_to_the_limit_and_resets():
    backoff = Backoff(initial_s=60, max_s=200)
    assert [backoff.get_next_delay_s() for _ in range(4)] == [60, 120, 200, 200]
    backoff.reset()
    assert backoff.get_next_delay_s() == 60
