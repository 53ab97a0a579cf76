"""Prints the speed table. It needs no data, and the machine to itself.

    python -m benchmarks.throughput [--only training memory] [--configs lenet] [--turns 3]

A ratio is the median over the turns, with the least and the greatest in brackets.
"""

import argparse

from benchmarks.throughput import (
    ceiling,
    checkpoints,
    decoding,
    images,
    memory,
    own_models,
    repeated_calls,
    serving,
    training,
    updates,
)


def main() -> None:
    sections = {
        "training": lambda: training.rows(flags.turns, flags.configs, flags.xla),
        "ceiling": lambda: ceiling.rows(flags.turns, flags.configs),
        "own_models": lambda: own_models.rows(flags.turns),
        "repeated_calls": lambda: repeated_calls.rows(flags.turns),
        "updates": lambda: updates.rows(flags.turns),
        "checkpoints": lambda: checkpoints.rows(flags.turns),
        "images": lambda: images.rows(flags.turns),
        "serving": lambda: serving.rows(flags.turns),
        "decoding": lambda: decoding.rows(flags.turns),
        "memory": lambda: memory.rows(flags.configs),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=sections, default=list(sections))
    parser.add_argument("--configs", nargs="+", choices=training.CASES, default=training.CASES)
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--xla", action=argparse.BooleanOptionalAction, default=True)
    flags = parser.parse_args()
    for name in flags.only:
        print(f"\n## {name}\n")
        for row in sections[name]():
            print(row, flush=True)


if __name__ == "__main__":
    main()
