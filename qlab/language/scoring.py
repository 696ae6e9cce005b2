"""How well a language model predicts a text."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn


def perplexity(model: nn.Module, tokens: Tensor) -> float:
    """exp(mean of −log p), where p is the probability that the model gave to each next token.

    `tokens` has shape (rows, length), and each row is read by itself, in eval mode.
    A model that spreads its bets evenly over n tokens has a perplexity of n:

    >>> no_idea = nn.Embedding.from_pretrained(torch.zeros(50, 50))
    >>> round(perplexity(no_idea, torch.tensor([[3, 1, 4, 1, 5]])))
    50
    """
    check_tokens(tokens)
    losses = []
    with evaluating(model):
        for row in tokens.long():  # The logits of a single row already take tens of megabytes.
            output = model(row[None])
            logits = getattr(output, "logits", output)[0]
            losses.append(nn.functional.cross_entropy(logits[:-1].float(), row[1:]))
    return float(torch.stack(losses).double().mean().exp())


def check_tokens(tokens: Tensor) -> None:
    advice = "Make the rows with token_rows(tokenizer, text)."
    if not isinstance(tokens, Tensor) or tokens.is_floating_point():
        raise TypeError(f"tokens = {tokens!r:.60} is not a tensor of integers. {advice}")
    if tokens.ndim != 2 or len(tokens) < 1 or tokens.shape[1] < 2:
        raise ValueError(
            f"tokens has shape {tuple(tokens.shape)}, not rows of two or more tokens. {advice}"
        )


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    """No dropout and no gradients, and afterwards every module in the mode that it had."""
    modes = {module: module.training for module in model.modules()}
    model.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        for module, training in modes.items():
            module.training = training
