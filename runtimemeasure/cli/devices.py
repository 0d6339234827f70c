"""`runtimemeasure devices`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, TypeVar

from runtimemeasure import native
from runtimemeasure.cli import probes
from runtimemeasure.cli.errors import plain_errors
from runtimemeasure.formats.tables import Document
from runtimemeasure.formats.text import print_document
from runtimemeasure.version import VERSION

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

T = TypeVar("T")

TIMEOUT_S = 60.0


class Failed(Exception):
    """A call in another process gave no result. The message says why."""


@plain_errors()
def devices() -> int:
    """List the OpenCL and CUDA devices, and check each one's timer against the host's clock."""
    for position, document in enumerate(_documents()):
        if position:
            print()
        print_document(document)
    return 0


def _documents() -> Iterator[Document]:
    yield Document(f"runtimemeasure {VERSION}", [("build", native.BUILD)])
    for backend, find in (("OpenCL", probes.opencl_devices), ("CUDA", probes.cuda_devices)):
        try:
            found = call_apart(find) or ["No device was found."]
        except Failed as error:
            found = [f"No device was found. {error}"]
        for device in found:
            if isinstance(device, probes.FoundDevice):
                yield Document(
                    f"{backend}: {device.name}", [("driver", device.driver), ("timer", _verdict(device))]
                )
        if notes := [("note", note) for note in found if isinstance(note, str)]:
            yield Document(backend, notes)


def _verdict(device: probes.FoundDevice) -> str:
    try:
        return call_apart(device.check)
    except Failed as error:
        return f"CANNOT BE TRUSTED: the check failed. {error}"


def call_apart(function: Callable[[], T], timeout: float = TIMEOUT_S) -> T:
    """Call in a new process, so that a driver that crashes or hangs takes nothing with it."""
    import multiprocessing  # Only here, as it brings an exit handler that `run` should not add.

    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_answer, args=(function, sender))
    with sender:
        process.start()
    try:
        answer = receiver.recv() if receiver.poll(timeout) else Failed(f"No answer came in {timeout:g} s.")
    except EOFError:
        answer = Failed("The driver crashed.")
    finally:
        receiver.close()
        process.kill()
        process.join()
    if isinstance(answer, Failed):
        raise answer
    return answer  # type: ignore[no-any-return]


def _answer(function: Callable[[], object], sender: Connection) -> None:
    try:
        sender.send(function())
    except (Exception, KeyboardInterrupt) as error:
        sender.send(Failed(" ".join(str(error).split()) or repr(error)))
