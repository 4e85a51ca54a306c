"""Names for the arrays that the pipeline passes around."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Pixels: TypeAlias = NDArray[Any]
"""uint8, (rows, columns, 3) in RGB order, or (rows, columns) for one channel."""

Map: TypeAlias = NDArray[Any]
"""float32, (rows, columns): a probability or a weight for each pixel."""

Mask: TypeAlias = NDArray[Any]
"""bool, (rows, columns)."""

Points: TypeAlias = NDArray[Any]
"""(n, 2), or (2,) for one point: `[x, y]` array indices."""

Affine: TypeAlias = NDArray[Any]
"""float64, (2, 3): maps `[x, y, 1]` to `[x, y]`."""

Values: TypeAlias = NDArray[Any]
"""Any other array of numbers."""
