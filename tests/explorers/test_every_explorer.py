import base64
import io

import ipywidgets as widgets
import pytest
from PIL import Image

import qlab
from qlab.explorers.frame import Explorer

MAKERS = {name: getattr(qlab.explorers, name) for name in qlab.explorers.__all__}
MAKERS["explore"] = lambda: qlab.explore(qlab.data.load_network().mix)
pytestmark = [pytest.mark.parametrize("name", MAKERS), pytest.mark.filterwarnings("error")]


def ends(control):
    if isinstance(control, widgets.Dropdown):
        return control.options
    return (False, True) if isinstance(control, widgets.Checkbox) else (control.min, control.max)


def assert_drawn(explorer: Explorer):
    assert "could not be drawn" not in explorer.caption, (explorer.settings, explorer.caption)
    assert "nan" not in explorer.caption.split()


def test_every_control_can_be_driven_to_its_ends(name):
    explorer = MAKERS[name]()
    pictures = {bytes(explorer._image.value)}
    for control in explorer._controls.values():
        assert control.description
        start = control.value
        for value in ends(control):
            control.value = value
            assert_drawn(explorer)
            pictures.add(bytes(explorer._image.value))
        control.value = start
    assert len(pictures) > len(explorer._controls) / 2
    for end in (0, -1):  # And all of them at once.
        explorer.set(**{name: ends(each)[end] for name, each in explorer._controls.items()})
        assert_drawn(explorer)


def test_it_shows_live_and_still_and_as_a_plain_figure(name):
    explorer = MAKERS[name]()
    bundle = explorer._repr_mimebundle_()
    assert "application/vnd.jupyter.widget-view+json" in bundle
    still = Image.open(io.BytesIO(base64.b64decode(bundle["image/png"])))
    figure = explorer.figure()
    assert Image.open(io.BytesIO(figure._repr_png_())).size == still.size
    assert not figure.findobj(lambda artist: artist.get_animated())
    figure.savefig(io.BytesIO(), format="svg")
