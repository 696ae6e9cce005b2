"""Settings for the whole suite: the tests, the docstrings' examples and the notebooks."""

import os

import torch
from hypothesis import settings

settings.register_profile("quick", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("quick")

# The suite runs in two processes, with kernels beside them. More threads would only fight.
os.environ["OMP_NUM_THREADS"] = "1"
torch.set_num_threads(1)
