import pytest

from daemon.rush import ARRIVALS, LONGEST_WAIT_SECONDS, Rush


@pytest.mark.parametrize(
    ("a_second", "lasts", "waited"),
    [(10, 60, 0), (100, 1, 1.1), (100, 60, LONGEST_WAIT_SECONDS)],
    ids=["a clinic", "a burst", "a migration"],
)
def test_how_long_a_batch_waits(a_second, lasts, waited):
    now = 0

    def pass_time(seconds):
        nonlocal now
        for _ in range(round(seconds * a_second)):
            now += 1 / a_second
            if now < lasts:
                rush.note_arrival()

    rush = Rush(lambda: now, pass_time)
    pass_time(ARRIVALS / a_second)
    began = now
    rush.sit_out()
    assert now - began == pytest.approx(waited, abs=0.1)
