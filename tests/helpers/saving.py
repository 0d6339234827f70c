"""Programs that have an output file, and what they leave behind."""

import re

from launching import run_program

from runtimemeasure import Report

ONE_RUN = "manager.add_sample('work', 1)"
RANK_3 = {"PMI_RANK": "3"}


def run(source, folder, *args, output="out.json", **options):
    return run_program(source, folder, *args, RUNTIMEMEASURE_OUTPUT=output, **options)


def saved(folder):
    """Each file's name, with N for a process id, and its runs by timer; in order."""
    files = [
        (re.sub(r"(?<=pid)\d+", "N", path.name), {name: m.count for name, m in Report.load(path).items()})
        for path in folder.glob("*.json")
    ]
    return sorted(files, key=str)


def merged(folder):
    return Report.merge(map(Report.load, folder.glob("*.json")))


def counts(folder):
    return {name: m.count for name, m in merged(folder).items()}
