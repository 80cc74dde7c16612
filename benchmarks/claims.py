"""Run every experiment at full size, and print the table of docs/claims.md.

    python benchmarks/claims.py FOLDER

It needs the outside data and the extras. Runs that FOLDER already holds are read, or resumed.
"""

import sys
from pathlib import Path

from jaxneuro import experiments

if __name__ == "__main__":
    print("| Experiment, seeds | Source | Claim | Measured | Holds |\n" + "|---" * 5 + "|")
    for name, experiment in experiments.EXPERIMENTS.items():
        heading = f"`{name}`, {experiment.seeds} | {experiment.source}"
        for claim in experiments.run(name, out=Path(sys.argv[1], name)).summary["claims"]:
            value = "not finite" if claim["value"] is None else f"{claim['value']:.3g}"
            verdict = "yes" if claim["holds"] else "**no**"
            print(f"| {heading} | {claim['claim']} | {value} | {verdict} |", flush=True)
            heading = "|"
