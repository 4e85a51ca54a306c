"""Results as CSV: the JSON's keys without its curves, and the same columns for every file."""

import csv
from io import StringIO
from typing import Any

from daemon.export.cells import to_cell
from daemon.measures import LESION_MEASURES, OPENNESS, VESSEL_MEASURES
from pipeline.terms import Region

COLUMNS = [
    *("file", "status", "reason", "kind", "eye", "view", "quality", "attention", "attention_reason"),
    *("width", "height", "disc_x", "disc_y", "fovea_x", "fovea_y", "fovea_estimated"),
    *(measure.key for measure in (*OPENNESS, *VESSEL_MEASURES)),
    *("grade", "maculopathy", "suspected", "score"),
    *(f"{region}_{measure.key}" for region in Region for measure in LESION_MEASURES),
    *("frame", "overlay", "fingerprint"),
]


class Spreadsheet:
    def heading(self) -> str:
        return ",".join(COLUMNS)

    def row(self, line: dict[str, Any]) -> str:
        retinopathy = line["retinopathy"] or {"regions": {}}
        flat = line | (line["openness"] or {}) | (line["vessels"] or {}) | retinopathy
        for key, names in (("size", ("width", "height")), *((at, (f"{at}_x", f"{at}_y")) for at in ("disc", "fovea"))):
            flat |= zip(names, line[key] or (), strict=False)
        for region, lesions in retinopathy["regions"].items():
            flat |= {f"{region}_{key}": value for key, value in lesions.items()}
        flat["file"] = line["file"].encode(errors="replace").decode()  # a name may be in no known encoding
        text = StringIO()
        csv.writer(text).writerow(to_cell(flat.get(column)) for column in COLUMNS)
        return text.getvalue().removesuffix("\r\n")
