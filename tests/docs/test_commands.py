"""Every block of shell commands runs. Those that install something wait for `make test-slow`."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.classroom.handins import SOLVED, notebook, read_grades, write_folder, write_zip
from tests.docs.pages import PAGES, ROOT, block_with, blocks
from tests.docs.terminal import Terminal
from tests.needs import need

MAKE, CONDA = blocks("README.md", "sh")
OURS = str(Path(sys.executable).parent)


def test_no_page_has_commands_that_are_left_out():
    pages = {page for page in PAGES if blocks(page, "sh")}
    assert pages == {"README.md", "engines.md", "teaching.md"}


@pytest.mark.parametrize("commands", blocks("teaching.md", "sh"), ids=["week", "grade", "own"])
def test_an_instructors_commands(commands, tmp_path):
    need(shutil.which("bash"), "The commands are written for bash")
    work = {"student01.ipynb": notebook(*SOLVED)}
    write_zip(tmp_path / "submissions.zip", work)
    for folder in ("submissions", "SUBMISSIONS"):
        write_folder(tmp_path / folder, work)
    (tmp_path / "homework.py").write_text(block_with("teaching.md", "EXERCISES"), "utf-8")
    Terminal(tmp_path, OURS).run(commands)
    assert (
        read_grades(tmp_path / re.search(r"--out (\S+)", commands)[1])["student01"]["right"] == "4"
    )


@pytest.fixture
def clone(tmp_path):
    """What is committed, and nothing else."""
    subprocess.run(["git", "clone", "--quiet", ROOT, tmp_path / "clone"], check=True)
    return tmp_path / "clone"


@pytest.mark.slow
def test_make_lab_alone(clone):
    lab, _ = MAKE.splitlines()
    assert "00_start_here.ipynb" in Terminal(clone).open_lab(lab)


@pytest.mark.slow
def test_make_test_alone(clone):
    _, test = MAKE.splitlines()
    assert re.search(r"\d+ passed", Terminal(clone).run(test))


@pytest.mark.slow
def test_the_conda_route(clone, tmp_path):
    need(shutil.which("conda"), "conda is not on PATH")
    envs = tmp_path / "envs"
    start = (
        f'export CONDA_ENVS_PATH="{envs}" CONDA_REGISTER_ENVS=0; eval "$(conda shell.bash hook)"'
    )
    assert "00_start_here.ipynb" in Terminal(clone).open_lab(f"{start}\n{CONDA}")
    shutil.rmtree(clone)
    Terminal(tmp_path, envs / "qlab/bin").finish_every_lesson()


@pytest.mark.slow
@pytest.mark.parametrize(
    "source",
    ["./dist/*.whl", '"qlab-quantization[engines] @ git+file://localhost$PWD"'],
    ids=["wheel", "git"],
)
def test_an_installed_copy_outside_the_checkout(source, clone, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    install = f"pip wheel --no-deps --wheel-dir dist . && pip install -c constraints.txt {source}"
    Terminal(clone, tmp_path / "venv/bin").run(install)
    shutil.rmtree(clone)
    Terminal(tmp_path, tmp_path / "venv/bin").finish_every_lesson()


@pytest.mark.slow
def test_the_commands_behind_the_conformance_table(clone):
    prove, record = blocks("engines.md", "sh")
    rows = re.findall(r"\| ([\d,]+) \|$", Terminal(clone, OURS).run(prove), re.MULTILINE)
    assert set(rows) == {"0"}
    Terminal(clone, OURS).run(record)
