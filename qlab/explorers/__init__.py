"""The lessons' live pictures. Each shows itself in a notebook, and has `.set()` and `.figure()`."""

from qlab.explorers.accumulator import Accumulator
from qlab.explorers.add_rulers import AddRulers
from qlab.explorers.cat_ruler import CatRuler
from qlab.explorers.clipping import Clipping
from qlab.explorers.compensation import Compensation
from qlab.explorers.descent import Descent
from qlab.explorers.disagreements import Disagreements
from qlab.explorers.granularity import Granularity
from qlab.explorers.greedy_search import GreedySearch
from qlab.explorers.grids import Grids
from qlab.explorers.image_levels import ImageLevels
from qlab.explorers.layer_switches import LayerSwitches
from qlab.explorers.multiplier_bits import MultiplierBits
from qlab.explorers.outlier_channels import OutlierChannels
from qlab.explorers.rewriting import Rewriting
from qlab.explorers.scale_grid import ScaleGrid
from qlab.explorers.sharing_graph import SharingGraph
from qlab.explorers.staircase import Staircase
from qlab.explorers.three_parts import ThreeParts
from qlab.explorers.two_roundings import TwoRoundings

__all__ = [
    "Accumulator",
    "AddRulers",
    "CatRuler",
    "Clipping",
    "Compensation",
    "Descent",
    "Disagreements",
    "Granularity",
    "GreedySearch",
    "Grids",
    "ImageLevels",
    "LayerSwitches",
    "MultiplierBits",
    "OutlierChannels",
    "Rewriting",
    "ScaleGrid",
    "SharingGraph",
    "Staircase",
    "ThreeParts",
    "TwoRoundings",
]
