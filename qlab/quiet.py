"""Keep other libraries' remarks on their own insides out of a notebook."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def quietly() -> Iterator[None]:
    """No log line short of an error, and no warning that the user can do nothing about."""
    before = logging.root.manager.disable
    logging.disable(max(before, logging.WARNING))
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FutureWarning)
            warnings.filterwarnings("ignore", ".*_flat_weights")  # torch.export, of an LSTM
            yield
    finally:
        logging.disable(before)
