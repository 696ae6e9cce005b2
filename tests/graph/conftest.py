import pytest

import qlab
from tests.graph.models import quantized


@pytest.fixture(scope="session")
def bundled():
    return quantized(qlab.data.load_network(), qlab.data.load_images("calibration")[0])
