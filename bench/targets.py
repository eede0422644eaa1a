"""Judges measured values against their limits."""

from collections.abc import Iterable

Target = tuple[str, float, float]
"""A name, the value, and the most that it may be."""


def report(targets: Iterable[Target]) -> int:
    """Print each target, and return the exit code: 1 if one is missed."""
    print()
    missed = False
    for what, value, most in targets:
        missed |= value > most
        print(f"{'MISSED' if value > most else 'met':7}{what}: {value:.2f}, at most {most:g}")
    return int(missed)
