"""Times the optimizers on JAX's default device, which is meant to be a GPU.

python -m benchmarks.on_jax [--only updates steps] [--turns 5]
"""

import argparse

from benchmarks.on_jax import steps, updates


def main() -> None:
    sections = {"updates": updates.rows, "steps": steps.rows}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=sections, default=list(sections))
    parser.add_argument("--turns", type=int, default=5)
    flags = parser.parse_args()
    for name in flags.only:
        print(f"\n## {name}\n")
        for row in sections[name](flags.turns):
            print(row, flush=True)


if __name__ == "__main__":
    main()
