"""Damaged reports, for some minutes: does each one load and work, or get its one-line refusal?

Usage: python -m benchmarks.fuzz [--minutes 3] [--seed 0]. Exits with 1, and keeps the file, at a failure.
"""

import argparse
import base64
import contextlib
import copy
import json
import random
import tempfile
import time
import warnings
from collections import Counter
from pathlib import Path

from runtimemeasure import Report, TimerError
from runtimemeasure.results.comparing import compare

SAMPLES = sorted((Path(__file__).parents[1] / "tests" / "data").glob("version*.json"))
NUMBERS = [0, 1, -1, 2, 1000, 1001, 10**15, 2**63, 10**400, 0.5, 1e-320, 1e-9, 1e99, 1e308, -0.0]
OTHERS = [None, True, "", "x", "host", "cuda", "\ud800", "\x1b[2J", "a\nb", "AAAA", [], [[]], {}, {"a": 1}]


def slots(value):
    """Each container in a document, with each of its keys."""
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        yield value, key
        yield from slots(value[key])


def damage_bytes(data, chance):
    at = chance.randrange(len(data) + 1)
    patch = chance.choice([b"", chance.randbytes(1), chance.randbytes(8), data[at // 2 : at // 2 + 40]])
    return data[:at] + patch + data[at + chance.choice([0, len(patch), len(patch), 40, len(data)]) :]


def damage_values(document, chance):
    places = list(slots(document))
    for owner, key in chance.sample(places, chance.choice([1, 1, 2, 4])):
        value, other = owner[key], chance.choice(places)
        if chance.random() < 0.2:
            owner[key] = copy.deepcopy(chance.choice([chance.choice(OTHERS), other[0][other[1]]]))
        elif isinstance(value, int | float | None):
            owner[key] = chance.choice(NUMBERS)
        elif isinstance(value, str) and len(value) % 4 == 0 and value.isascii():
            with contextlib.suppress(ValueError):
                owner[key] = base64.b64encode(damage_bytes(base64.b64decode(value), chance)).decode()
        elif isinstance(value, str):
            owner[key] = chance.choice([each for each in OTHERS if isinstance(each, str)])
        elif isinstance(value, list):
            owner[key] = chance.choices(value, k=chance.randrange(len(value) + 2)) if value else value
        elif value:
            owner[key] = {name: item for name, item in value.items() if chance.random() > 1 / len(value)}
    return json.dumps(document).encode()


def use(report, original, folder, chance):
    """Merging, comparing and saving may refuse a report that is odd. Nothing may fail otherwise."""
    str(report), report.to_rows(), report.to_scalars(), report._repr_html_()
    suffix = chance.choices(["json", "csv", "trace.json", "html"], [8, 4, 4, 1])[0]
    for action in (
        lambda: str(Report.merge([report, original])),
        lambda: compare(original, report),
        lambda: report.save(folder / f"saved.{suffix}"),
    ):
        with contextlib.suppress(TimerError):
            action()
    if (saved := folder / "saved.json").exists():
        Report.load(saved)
        saved.unlink()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=3)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    chance, outcomes, folder = random.Random(options.seed), Counter(), Path(tempfile.mkdtemp())
    samples = [(path.read_bytes(), Report.load(path)) for path in SAMPLES]
    path, deadline = folder / "damaged.json", time.monotonic() + options.minutes * 60
    print(f"Trying {path}")
    warnings.simplefilter("error")
    while time.monotonic() < deadline:
        data, original = chance.choice(samples)
        by_values = chance.random() < 0.8
        path.write_bytes(damage_values(json.loads(data), chance) if by_values else damage_bytes(data, chance))
        try:
            report = Report.load(path)
        except TimerError as error:
            if not str(error).isprintable():
                raise
            outcomes["refused"] += 1
        else:
            use(report, original, folder, chance)
            outcomes["loaded"] += 1
    print(dict(outcomes))


if __name__ == "__main__":
    main()
