"""The fingerprint changes whenever the results do."""

import json

from pipeline.fingerprint import fingerprint
from tests.support import reference


def test_results_move_only_with_the_fingerprint():
    stored = json.loads(reference.STORED.read_text())
    assert stored["fingerprint"] == fingerprint(), "Record the new pipeline's: python -m tests.support.reference"
    assert reference.moved(stored["results"], reference.measure()) == {}, reference.FORGOTTEN
