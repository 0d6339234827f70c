"""`runtimemeasure run`."""

from __future__ import annotations

import atexit
import os
import sys
from contextlib import suppress

from runtimemeasure.cli import program
from runtimemeasure.cli.auto import import_in_children
from runtimemeasure.cli.errors import fail, plain_errors
from runtimemeasure.formats.files import check_can_save
from runtimemeasure.formats.text import print_report
from runtimemeasure.identity import has_output
from runtimemeasure.manager import manager
from runtimemeasure.processes.autosave import KERNELS_VARIABLE, save_at_exit
from runtimemeasure.processes.ending import last_report, saved_reports


def run(argv: list[str], is_module: bool, outputs: list[str], auto: bool) -> int:
    """Run a Python program with measuring on, and time its kernels, copies and waits."""
    argv = argv[1:] if argv[:1] == ["--"] else argv
    if not argv:
        fail("Name the program to run: 'runtimemeasure run SCRIPT' or 'runtimemeasure run -m MODULE'.")
    with plain_errors():
        for output in outputs:
            check_can_save(output)
    manager.enable()
    manager.configure(kernels=auto)
    os.environ[KERNELS_VARIABLE] = str(int(auto))
    # A child's runs can only be seen in its file.
    if auto and (outputs or has_output()):
        import_in_children()
    # Exit handlers run in reverse, once threads have ended, so this follows all of the program's work.
    atexit.register(_finish, os.getpid())
    with program.own_tracebacks():
        try:
            start = program.load(argv, is_module)
        except program.NotFound as error:
            atexit.unregister(_finish)
            fail(f"Cannot run {argv[0]!r}: {error}.")
        # Only now, or a mistyped command would replace the files with empty reports.
        save_at_exit(manager, outputs)
        start()
    return 0


def _finish(pid: int) -> None:
    if os.getpid() == pid:
        _print_table()
    program.keep_interrupt_status()


def _print_table() -> None:
    try:
        report = saved_reports.get(manager) or last_report(manager)
    except KeyboardInterrupt:
        report = manager._report_quietly(0)
    # The program may have closed or replaced either stream.
    with suppress(AttributeError, OSError, ValueError):
        sys.stdout.flush()
    if sys.__stderr__ is not None:
        with suppress(OSError, ValueError):
            print_report(report, sys.__stderr__)
