"""The `qlab` command."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from qlab.classroom.folder import copy_lessons, lesson_files


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("qlab", description="Learn neural-network quantization.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    starter = commands.add_parser("start", help="copy the lessons and open them in JupyterLab")
    starter.add_argument(
        "folder", nargs="?", type=Path, default="my-lessons", help="default: %(default)s"
    )
    starter.add_argument("--no-launch", action="store_true", help="only copy the lessons")
    starter.add_argument("--solutions", action="store_true", help="fill in the reference answers")
    starter.set_defaults(run=start)

    options = parser.parse_args(arguments)
    options.run(options)


def start(options: argparse.Namespace) -> None:
    folder = options.folder.expanduser()
    try:
        copied = copy_lessons(folder, solutions=options.solutions)
    except OSError as error:
        sys.exit(
            f"qlab: can't put the lessons in {folder}: {error.strerror}. "
            "Name a folder that you can write to."
        )
    kept = len(lesson_files()) - len(copied)
    print(f"{folder}: {len(copied)} lessons copied, {kept} already there and left as they are.")
    if kept and options.solutions:
        print("Those already there got no solutions. For a full set, name a new folder.")
    if not options.no_launch:
        open_lab(folder.resolve(), lesson_files()[0].name)


def open_lab(folder: Path, lesson: str) -> None:
    """Run JupyterLab in this process until it is stopped, with its authentication as it is."""
    from jupyterlab.labapp import LabApp

    sys.stdout.flush()
    LabApp.launch_instance(
        [
            f"--ServerApp.root_dir={folder}",
            f"--LabApp.default_url=/lab/tree/{lesson}",
            # Jupyter refuses to run as root unless told to, and in a container everyone is root.
            "--allow-root",
        ]
    )
