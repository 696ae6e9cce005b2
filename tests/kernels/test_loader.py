import os
import subprocess
import sys

import pytest
import torch

from qlab.kernels import BuildError, build, compiler, loader, source, trial
from tests.kernels.layers import arguments, need_compiled

FIRST_USE = """
import torch, qlab.kernels
from tests.kernels.layers import arguments
print([torch.ops.qlab.linear(**arguments()).tolist() for _ in range(2)])
print(torch._C._dispatch_has_kernel_for_dispatch_key("qlab::linear", "CPU"), qlab.kernels.load())
"""
# These few lines compile in a moment, where the real kernel takes seconds.
CRASHES = "#include <signal.h>\nint crash = raise(SIGSEGV);"
NEVER_ENDS = "#include <unistd.h>\nint wait = pause();"


def first_use(**environment):
    run = subprocess.run(
        [sys.executable, "-c", FIRST_USE],
        env=os.environ | environment,
        cwd=compiler.HERE.parents[1],
        capture_output=True,
        text=True,
    )
    assert not run.stderr
    assert run.stdout.startswith("[[[13, 4]], [[13, 4]]]\n")
    return run.stdout.splitlines()[1]


@pytest.fixture
def cache(tmp_path, monkeypatch):
    need_compiled()
    monkeypatch.setenv("QLAB_CACHE", str(tmp_path))
    monkeypatch.setattr(loader, "LOADED", dict(loader.LOADED))
    return tmp_path


def test_a_new_process_finds_the_library_in_the_cache():
    need_compiled()
    library = compiler.cached_path(source(), "qlab")
    built = library.stat().st_mtime_ns
    assert first_use() == "True torch.ops.qlab.linear runs in C++."
    assert library.stat().st_mtime_ns == built


def test_with_no_compiler_python_takes_over(tmp_path):
    said = first_use(CXX=str(tmp_path / "absent"))
    assert said.startswith("False torch.ops.qlab.linear runs in Python")


def test_a_compiler_that_fails_is_reported(cache, monkeypatch):
    monkeypatch.setenv("CXX", f"{sys.executable} -c 'exit(\"no headers\")'")
    monkeypatch.setattr(loader, "LOADED", {})
    status = loader.load.__wrapped__()
    assert not status and "no headers" in repr(status)


def test_an_edit_is_a_new_operator_beside_the_old_one(cache):
    edited = source().replace("sum += d_x[k] * q_w[k];", "sum -= d_x[k] * q_w[k];")
    # The sums 4 and −10 change sign: accumulators of 2 and 6, or 0.5 and 3 steps.
    assert build(edited)(**arguments()).tolist() == [[11, 14]]
    assert torch.ops.qlab.linear(**arguments()).tolist() == [[13, 4]]
    assert build(edited) is build(edited)
    assert len(list(cache.iterdir())) == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\nint sum = 0 int k;", r"linear\.cpp:2:\d+: error"),
        (CRASHES, "crashed on a small layer"),
        ("", "failed on a small layer"),
    ],
)
def test_a_bad_edit_is_explained_and_changes_nothing(cache, text, message):
    with pytest.raises(BuildError, match=message):
        build(text)
    assert not list(cache.iterdir())
    assert torch.ops.qlab.linear(**arguments()).tolist() == [[13, 4]]


def test_an_endless_edit_is_stopped(cache, monkeypatch):
    monkeypatch.setattr(trial, "MOST_SECONDS", 0.5)
    with pytest.raises(BuildError, match="never ends"):
        build(NEVER_ENDS)


def test_only_text_is_built():
    with pytest.raises(TypeError, match="not text"):
        build(source)


def test_a_damaged_library_is_built_again(cache):
    text = 'extern "C" __attribute__((visibility("default"))) int seven() { return 7; }'
    compiler.cached_path(text, "damaged").write_text("not a library")
    loader.load_library(text, "damaged")
    assert loader.LOADED["damaged"].seven() == 7


def test_the_cache_tells_sources_processors_and_releases_apart(cache, monkeypatch):
    paths = {compiler.cached_path("a", "qlab"), compiler.cached_path("b", "qlab")}
    monkeypatch.setattr(torch, "__version__", "0.1")
    for capability in ("AVX2", "AVX512", "DEFAULT"):
        monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", capability.__str__)
        paths.add(compiler.cached_path("a", "qlab"))
    assert len(paths) == 5


def test_an_unusable_cache_folder_gets_a_stand_in(cache, monkeypatch):
    (cache / "file").touch()
    monkeypatch.setenv("QLAB_CACHE", str(cache / "file" / "folder"))
    assert compiler.cache_folder().is_dir()
