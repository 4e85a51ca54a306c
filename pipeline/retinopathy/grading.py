"""One score for a whole picture, rising with severity, from its lesions and from its look."""

import numpy as np
from scipy.special import expit

from pipeline.appearance import FEATURES
from pipeline.arrays import Values
from pipeline.networks.fitted import fitted
from pipeline.retinopathy.attention import GRADE_SCORES, SUSPECTED_FROM
from pipeline.retinopathy.evidence import LARGEST_FIELD
from pipeline.retinopathy.signs import plainest_class

_SEVERITIES = (0, 0.2, 1.5, 2.2, 3)  # at which grades 1 (if suspected), 2, 3 and 4 begin, and the most there is
_POOR_QUALITY = 0.5
_DOUBT_OF_POOR = 2  # logits, taken off at a quality of 0
_PLAIN_LOOK = 0.8  # the look of disease that counts without any outlined lesion: laser scars, say
_JUST_CLEAR = -0.1  # logits


def look_of(description: Values) -> Values:
    """How much the whole picture looks like grade 2 or more, 3 or more, and 4; each about 0 to 1."""
    model = fitted("grading")
    return np.asarray(description[FEATURES] @ model["look"][:-1] + model["look"][-1])


def photo_features(signs: Values, look: Values, side: int) -> Values:
    """Last comes how small the view is: the same disease then shows fewer lesions."""
    return np.concatenate([signs, 6 * look, [3 * np.log(max(1, LARGEST_FIELD / side))]])


def photo_score(signs: Values, description: Values, side: int, outlined: bool, quality: float) -> float:
    """Under 0.5 it is the belief in more than mild disease. Above, it also counts the belief in each higher grade."""
    look, steps = look_of(description), fitted("grading")["steps"]
    logits = photo_features(signs, look, side) @ steps[:-1] + steps[-1]
    # The fit has seen lesions mostly in company, and would pass a ring of exudates that stands alone.
    logits[0] = max(logits[0], plainest_class(signs))
    # Noise and haze make both spots and the look of disease.
    logits[0] -= _DOUBT_OF_POOR * max(0, 1 - quality / _POOR_QUALITY)
    if not outlined and look[0] < _PLAIN_LOOK:
        logits[0] = min(logits[0], _JUST_CLEAR)
    return score_of(logits)


def score_of(logits: Values) -> float:
    moderate, severe, proliferative = expit(logits)
    if moderate < SUSPECTED_FROM:
        return float(moderate)
    severity = (2 * moderate - 1) * (1 + severe + proliferative)
    return float(np.interp(severity, _SEVERITIES, [SUSPECTED_FROM, *GRADE_SCORES[1:], 1]))


def angiogram_score(signs: Values, outlined: bool) -> float:
    model = fitted("grading")["angiogram"]
    logit = signs @ model[:-1] + model[-1]
    # Kept from saturating, so that worse angiograms still score higher.
    return float(expit(logit / 3 if outlined else min(logit / 3, _JUST_CLEAR)))
