"""One destination's trouble, simulated under AWS's shape: `python -m benchmarks.isolation`."""
