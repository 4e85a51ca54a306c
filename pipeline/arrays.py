"""Names for the arrays that the pipeline passes around."""

from typing import Any

from numpy.typing import NDArray

type Pixels = NDArray[Any]
"""uint8, (rows, columns, 3) in RGB order, or (rows, columns) for one channel."""

type Map = NDArray[Any]
"""float32, (rows, columns): a probability or a weight for each pixel."""

type Mask = NDArray[Any]
"""bool, (rows, columns)."""

type Points = NDArray[Any]
"""(n, 2), or (2,) for one point: `[x, y]` array indices."""

type Affine = NDArray[Any]
"""float64, (2, 3): maps `[x, y, 1]` to `[x, y]`."""

type Values = NDArray[Any]
"""Any other array of numbers."""
