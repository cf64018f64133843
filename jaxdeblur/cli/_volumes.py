"""Between a file's pages along Z and the arrays that are restored."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from .. import files
from ._views import View


@dataclasses.dataclass(frozen=True)
class Volume:
    """Pages along Z as one array, which their views share."""

    values: np.ndarray
    views: list[View]

    @staticmethod
    def of(pages: Sequence[files.Page], numbers: Sequence[int]) -> "Volume":
        values, views = np.empty(()), []
        for plane, number in enumerate(numbers):
            view = View.of(pages[number])
            if not plane:
                values = np.empty((len(numbers), *view.values.shape), view.values.dtype)
            if view.values.shape != values.shape[1:] or view.page.mosaic:
                raise ValueError("a volume's planes must be of one size, and not under a mosaic of colour filters")
            if not np.can_cast(view.values.dtype, values.dtype):
                values = values.astype(np.result_type(values, view.values))
            values[plane] = view.values
            shared = view.weights is None and view.page.pixels.dtype == values.dtype
            page = dataclasses.replace(view.page, pixels=values[plane]) if shared else view.page
            views.append(View(page, values[plane], view.weights))
        return Volume(values, views)

    def samples(self, mask: np.ndarray | None) -> list[tuple[np.ndarray, np.ndarray | None]]:
        """A (Z, Y, X) array and its weights for each of a pixel's samples. A mask of one plane serves them all."""
        values, weights = self.values.reshape(*self.values.shape[:3], -1), None
        if mask is not None:
            if mask.shape not in (values.shape[:3], (1, *values.shape[1:3])):
                raise ValueError(f"the mask has shape {mask.shape}, but the volume needs {values.shape[:3]}")
            weights = np.broadcast_to(mask[..., None], values.shape)
        if any(view.weights is not None for view in self.views):
            whole = np.ones(self.values.shape[1:], np.float32)
            own = np.reshape([whole if view.weights is None else view.weights for view in self.views], values.shape)
            weights = own if weights is None else own * weights
        return [(values[..., n], None if weights is None else weights[..., n]) for n in range(values.shape[3])]

    def pages_with(self, samples: Sequence[np.ndarray]) -> list[files.Page]:
        restored = samples[0] if self.values.ndim == 3 else np.stack(samples, -1)
        return [view.page_with(plane) for view, plane in zip(self.views, restored, strict=True)]
