"""Check an installation, and say how to mend what is missing."""

import os
import platform
import shutil
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import import_module, metadata
from pathlib import Path

DISTRIBUTION = "qlab-quantization"
PYTHON = f'"{sys.executable}"' if " " in sys.executable else sys.executable
PIP = f"{PYTHON} -m pip install"
ENGINES = {
    "onnx": "onnx",
    "onnxruntime": "onnxruntime",
    "ai-edge-litert": "ai_edge_litert.interpreter",
}


@dataclass(frozen=True)
class Finding:
    subject: str
    found: str
    fix: str = ""  # Empty if all is well.
    optional: bool = False

    @property
    def is_fault(self) -> bool:
        return bool(self.fix) and not self.optional

    def __str__(self) -> str:
        mark = "FIX" if self.is_fault else "--" if self.fix else "ok"
        line = f"{mark:4}{self.subject:18} {self.found}"
        return f"{line}\n{'':23}{self.fix}" if self.fix else line


def examine() -> Iterator[Finding]:
    system = f"{platform.system()} {platform.machine()}"
    yield Finding("Python", f"{platform.python_version()} on {system}, at {sys.executable}")
    for subject, check in [("packages", packages), ("kernel", kernel), ("widgets", widgets)]:
        try:
            yield from check()
        except ImportError as error:
            fix = f"Run: {PIP} --upgrade jupyterlab"
            yield Finding(subject, f"could not be checked: {error}", fix)
    yield from map(engine, ENGINES)
    yield torch_quantized()
    yield compiler()


def version_of(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def packages() -> Iterator[Finding]:
    """qlab, and each package that its own metadata asks for."""
    from packaging.requirements import Requirement

    if not (own := version_of(DISTRIBUTION)):
        yield Finding("qlab", "not installed", f"In qlab's folder, run: {PIP} .")
        return
    yield Finding("qlab", own)
    for wanted in map(Requirement, metadata.requires(DISTRIBUTION) or []):
        if wanted.marker and not wanted.marker.evaluate({"extra": ""}):
            continue
        version, fix = version_of(wanted.name), f'Run: {PIP} "{wanted.name}{wanted.specifier}"'
        if version is None:
            yield Finding(wanted.name, "not installed", fix)
        elif wanted.specifier.contains(version, prereleases=True):
            yield Finding(wanted.name, version)
        else:
            yield Finding(wanted.name, f"{version}, but qlab needs {wanted.specifier}", fix)


def kernel() -> Iterator[Finding]:
    """Start the kernel that the lessons ask for. It may belong to another Python altogether."""
    from jupyter_client.kernelspec import NoSuchKernel

    fix = f"Run: {PYTHON} -m ipykernel install --sys-prefix"
    try:
        prefix = ask_kernel("__import__('sys').prefix")
    except NoSuchKernel:
        yield Finding("kernel", "there is none called python3", fix)
        return
    except (OSError, RuntimeError) as error:
        found = f"python3 does not start: {error}"
    else:
        if Path(prefix).resolve() == Path(sys.prefix).resolve():
            yield Finding("kernel", "python3 starts, and runs this Python")
            return
        found = f"python3 runs another Python, in {prefix}"
    yield Finding("kernel", found, f"Remove it with `jupyter kernelspec remove python3`. {fix}")


def ask_kernel(expression: str) -> str:
    from jupyter_client.manager import KernelManager

    manager = KernelManager(kernel_name="python3")
    manager.kernel_spec  # noqa: B018 (a missing kernel raises here, before anything is logged)
    manager.log.disabled = True
    printed: list[str] = []
    with tempfile.TemporaryFile() as chatter:
        manager.start_kernel(stdout=chatter, stderr=chatter)
        client = manager.client()
        try:
            client.start_channels()
            client.wait_for_ready(timeout=60)
            client.execute_interactive(
                f"print({expression})",
                timeout=60,
                store_history=False,
                output_hook=lambda message: printed.append(message["content"].get("text", "")),
            )
        finally:
            client.stop_channels()
            manager.shutdown_kernel(now=True)
    return "".join(printed).strip()


def widgets() -> Iterator[Finding]:
    """Sliders need a part in the browser as well as ipywidgets in the kernel."""
    from jupyter_core.paths import jupyter_path
    from jupyterlab_server.config import get_page_config

    name = "@jupyter-widgets/jupyterlab-manager"
    page = get_page_config(jupyter_path("labextensions"))
    if name not in [extension["name"] for extension in page["federated_extensions"]]:
        fix = f"Run: {PIP} --force-reinstall jupyterlab_widgets"
        yield Finding("widgets", "JupyterLab has no widget extension, so no slider will show", fix)
    elif name in page.get("disabledExtensions", []):
        fix = f"Run: jupyter labextension enable {name}"
        yield Finding("widgets", "JupyterLab's widget extension is switched off", fix)
    else:
        yield Finding("widgets", "JupyterLab's widget extension is installed and switched on")


def engine(package: str) -> Finding:
    try:
        import_module(ENGINES[package])
    except Exception as error:  # A wheel for another system fails in ways of its own.
        installed = version_of(package)
        found = f"does not load: {error}" if installed else "not installed"
        command = f"{PIP} {'--force-reinstall ' if installed else ''}{package}"
        fix = f"Optional: the lessons skip their comparisons with it. For those, run: {command}"
        return Finding(package, found, fix, optional=True)
    return Finding(package, version_of(package) or "loads")


def torch_quantized() -> Finding:
    import torch

    if hasattr(torch, "quint8"):
        backends = ", ".join(torch.backends.quantized.supported_engines)
        return Finding("PyTorch's engine", f"quantized tensors, with {backends}")
    fix = f'Optional: the lessons skip their comparisons with it. For those: {PIP} "torch==2.13.*"'
    return Finding("PyTorch's engine", "this release has no quantized tensors", fix, optional=True)


def compiler() -> Finding:
    names = [*os.environ.get("CXX", "").split()[:1], "c++", "g++", "clang++", "cl"]
    if path := next(filter(None, map(shutil.which, names)), None):
        return Finding("C++ compiler", f"{path} (optional: every lesson runs without one)")
    how = {
        "darwin": "run: xcode-select --install",
        "win32": "install Microsoft's C++ Build Tools",
    }.get(sys.platform, "install your system's g++ package")
    fix = f"Optional: every lesson runs without one. To have one, {how}"
    return Finding("C++ compiler", "none found", fix, optional=True)
