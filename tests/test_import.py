import subprocess
import sys


def test_importing_qlab_loads_no_plotting_or_widget_code():
    program = "import sys, qlab; qlab.quantize(1, qlab.choose_qparams(2)); print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", program], text=True).split())
    assert "qlab.core.quantize" in loaded
    assert not loaded & {"matplotlib", "ipywidgets", "IPython", "qlab.display"}
