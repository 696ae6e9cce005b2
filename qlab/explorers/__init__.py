"""The lessons' live pictures. Each shows itself in a notebook, and has `.set()` and `.figure()`."""

from qlab.explorers.granularity import Granularity
from qlab.explorers.grids import Grids
from qlab.explorers.image_levels import ImageLevels
from qlab.explorers.staircase import Staircase

__all__ = ["Granularity", "Grids", "ImageLevels", "Staircase"]
