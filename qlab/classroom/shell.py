"""IPython as a notebook expects to find it, with nobody at the keyboard."""

import builtins
import getpass
import re
import sys
from typing import Any, NoReturn, Self

import matplotlib
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

INSTALLING = re.compile(r"\b(pip3?|conda|mamba|micromamba|apt|apt-get)\b.*\b(un)?install\b")


class Shell(InteractiveShell):
    @classmethod
    def start(cls, scratch: str) -> Self:
        config = Config()
        config.HistoryManager.enabled = False
        config.InteractiveShell.display_page = True  # `name??` would wait in a pager.
        shell = cls.instance(config=config, ipython_dir=scratch)
        shell.user_ns.update(exit=sys.exit, quit=sys.exit)
        vars(builtins)["input"] = vars(getpass)["getpass"] = no_input
        matplotlib.use("agg")
        return shell

    def system(self, cmd: str) -> None:
        """Run `!command`. A notebook from Colab installs packages, which must not happen here."""
        if not INSTALLING.search(cmd):
            self.system_piped(cmd)

    def enable_matplotlib(self, gui: str | None = None) -> tuple[str | None, str]:
        """Whatever `%matplotlib` asks for, figures are drawn off screen."""
        return gui, "agg"


def no_input(*_: Any, **__: Any) -> NoReturn:
    raise EOFError("input() gets no answer during grading. Write the value into the code.")
