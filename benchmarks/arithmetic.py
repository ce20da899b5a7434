"""The multiplications that a model cannot avoid, and how fast this machine can do them."""

import time

WIDTH, FEED_FORWARD, LAYERS = 256, 1024, 2


def training_operations(model: str, vocabulary: int, context_tokens: float, label_tokens: float) -> float:
    """For one example of the workload: six operations for each weight that a real token meets."""
    square, output = WIDTH**2, vocabulary * WIDTH
    if model == "seq2seq":
        encoder, decoder = LAYERS * 8 * square, LAYERS * 8 * square + 3 * square
    else:
        encoder = decoder = LAYERS * (6 * square + 2 * WIDTH * FEED_FORWARD)
    return 6 * (context_tokens * encoder + label_tokens * (decoder + output))


def measure_product_rate() -> float:
    """Float32 operations a second, by the faster of torch's two libraries on a large product."""
    import torch

    from causerie.models.linear import product

    left, right = torch.randn(2048, 1024), torch.randn(1024, 1024)
    best = float("inf")
    for multiply in (torch.nn.functional.linear, product) * 20:
        started = time.perf_counter()
        multiply(left, right)
        best = min(best, time.perf_counter() - started)
    return 2 * left.numel() * len(right) / best


if __name__ == "__main__":
    print(measure_product_rate())
