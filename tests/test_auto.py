"""The automatic timing of pyopencl. The commands' own events are the reference."""

import array
import functools
import traceback
import weakref

import numpy as np
import pytest
from opencl_devices import PROFILING, cl

from runtimemeasure.cli.auto import install

pytestmark = pytest.mark.filterwarnings("ignore::pyopencl.CompilerWarning")

TWICE = "kernel void twice(global int *x) { x[get_global_id(0)] *= 2; }"


@pytest.fixture
def context(cl_device):
    return cl.Context([cl_device])


@pytest.fixture
def queue(manager, context):
    """Made without asking for profiling."""
    with install(manager):
        queue = cl.CommandQueue(context)
        yield queue
        queue.finish()


@pytest.fixture
def twice(context):
    return cl.Program(context, TWICE).build().twice


def new_buffer(context, size=4096):
    return cl.Buffer(context, cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR, hostbuf=bytes(size))


def own_ms(*events):
    cl.wait_for_events(events)
    return pytest.approx(sum(event.profile.end - event.profile.start for event in events) / 1e6)


@pytest.fixture
def check(manager):
    def one_run(event, name, size):
        ((found, run),) = manager.report(reset=True).items()
        assert (found, run.count, run.quantity, run.unit, run.family) == (name, 1, size, "B", "copy")
        assert run.total_ms == own_ms(event)

    return one_run


def test_each_kernel_is_timed_from_its_own_event(manager, queue, twice):
    buffer = new_buffer(queue.context)
    events = [twice(queue, (1024,), None, buffer) for _ in range(5)]
    events.append(cl.enqueue_nd_range_kernel(queue, twice, global_work_size=(8,), local_work_size=None))
    run = manager.get_timing("kernel:twice")
    assert (run.count, run.family, run.backend) == (6, "kernel", "opencl")
    assert run.total_ms == own_ms(*events)


def test_an_empty_range_is_no_run(manager, queue, twice):
    twice(queue, (0,), None, new_buffer(queue.context), allow_empty_ndrange=True).wait()
    assert not manager.report()


def test_buffer_transfers_count_their_bytes(queue, check):
    big, small, copy = new_buffer(queue.context), new_buffer(queue.context, 256), cl.enqueue_copy
    check(copy(queue, big, np.zeros((10, 3)), dst_offset=8), "copy:to_device", 240)
    check(copy(queue, big, np.zeros(4, "datetime64[s]")), "copy:to_device", 32)
    check(copy(queue, big, b"12345", is_blocking=False), "copy:to_device", 5)
    check(copy(queue, array.array("d", [0, 0]), big), "copy:to_host", 16)
    check(copy(queue, big, small), "copy:on_device", 256)
    check(copy(queue, big, small, byte_count=100, src_offset=4), "copy:on_device", 100)
    check(cl.enqueue_fill_buffer(queue, big, np.int32(7), 16, 64), "copy:fill", 64)


def test_rectangles_count_only_their_region(queue, check):
    one, other, host = new_buffer(queue.context), new_buffer(queue.context), np.zeros(4096, "u1")
    region = {"buffer_origin": (0, 0), "host_origin": (0, 0), "region": (16, 3), "buffer_pitches": (64,)}
    check(cl.enqueue_copy(queue, one, host, **region), "copy:to_device", 48)
    check(cl.enqueue_copy(queue, host, one, **region), "copy:to_host", 48)
    event = cl.enqueue_copy(queue, one, other, src_origin=(0,), dst_origin=(0,), region=(8, 4, 2))
    check(event, "copy:on_device", 64)


def test_images_count_pixels_times_their_size(queue, check):
    if not queue.device.image_support:
        pytest.skip("no images")
    pixels = cl.ImageFormat(cl.channel_order.RGBA, cl.channel_type.FLOAT)
    one, other = (cl.create_image(queue.context, cl.mem_flags.READ_WRITE, pixels, (8, 8)) for _ in range(2))
    host, buffer, size = np.zeros((8, 8, 4), "f4"), new_buffer(queue.context), 4 * 2 * 16
    copy = functools.partial(cl.enqueue_copy, queue, region=(4, 2))
    check(copy(one, host, origin=(0, 0)), "copy:to_device", size)
    check(copy(host, one, origin=(0, 0)), "copy:to_host", size)
    check(copy(other, one, src_origin=(0, 0), dest_origin=(0, 0)), "copy:on_device", size)
    check(copy(buffer, one, origin=(0, 0), offset=0), "copy:on_device", size)
    check(copy(one, buffer, origin=(0, 0), offset=0), "copy:on_device", size)
    check(cl.enqueue_fill_image(queue, one, np.ones(4, "f4"), (0, 0), (4, 2)), "copy:fill", size)


def test_shared_virtual_memory_counts_as_the_devices(queue, check):
    from pyopencl.characterize import has_coarse_grain_buffer_svm

    if not has_coarse_grain_buffer_svm(queue.device):
        pytest.skip("no SVM")
    host, as_array = np.zeros(64, "u1"), cl.csvm_empty(queue.context, 128, "u1")
    view = cl.SVM(as_array[64:])
    allocation = cl.SVMAllocation(queue.context, 64, 0, cl.svm_mem_flags.READ_WRITE)
    check(cl.enqueue_copy(queue, view, host), "copy:to_device", 64)
    check(cl.enqueue_copy(queue, allocation, view), "copy:on_device", 64)
    check(cl.enqueue_copy(queue, host, allocation, byte_count=16), "copy:to_host", 16)
    check(cl.enqueue_svm_memfill(queue, allocation, np.uint8(1)), "copy:fill", 64)
    check(cl.enqueue_svm_memfill(queue, view, np.uint8(1), 32), "copy:fill", 32)


def test_a_transfer_still_waits_and_frees_its_array_when_its_event_is_dropped(manager, queue):
    host = np.ones(1024, "u1")
    watcher, buffer = weakref.ref(host), new_buffer(queue.context)
    cl.enqueue_copy(queue, host, buffer, is_blocking=False)
    assert not host.any()
    del host
    assert watcher() is None
    assert manager.get_timing("copy:to_host").count == 1


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore:Overwriting existing generated code")
def test_kernels_inside_pyopencls_library_are_timed_under_the_programs_timers(manager, queue):
    pytest.importorskip("mako")
    from pyopencl import algorithm, clrandom
    from pyopencl import array as arrays

    with manager.regular_timer("random"):
        numbers = clrandom.rand(queue, 64, np.int32, a=0, b=4)
    with manager.cl_timer("arithmetic", queue):
        doubled = numbers + numbers
    with manager.regular_timer("scan"):
        sums = arrays.cumsum(doubled)
    with manager.regular_timer("sort"):
        sort = algorithm.RadixSort(queue.context, "int *x", key_expr="x[i]", sort_arg_names=["x"])
        (ordered,), _ = sort(numbers, key_bits=2)
    assert sums.get().tolist() == np.cumsum(2 * numbers.get()).tolist()
    assert ordered.get().tolist() == sorted(numbers.get())
    tree = manager.report().tree
    parents = {path[0] for path, run in tree.items() if run.family == "kernel" and run.count}
    assert parents == {"random", "arithmetic", "scan", "sort"}
    assert tree["copy:to_host"].quantity == 4 * 64 * 4


def test_the_programs_own_event_becomes_the_parent_of_the_automatic_run(manager, queue, twice):
    for _ in range(200):
        (event := twice(queue, (8,), None, new_buffer(queue.context))).wait()
        manager.add_cl_event("mine", event)
    report = manager.report()
    assert report["mine"].total_ms == pytest.approx(report["kernel:twice"].total_ms)
    assert list(report.tree) == [("mine",), ("mine", "kernel:twice")]
    assert (report["mine"].count, report["mine"].self_ms) == (200, pytest.approx(0))


def test_queues_keep_their_type_and_can_be_subclassed(queue, context):
    class Named(cl.CommandQueue):
        def __init__(self, name):
            super().__init__(context=context, properties=None)
            self.name = name

    with Named("mine") as named:
        assert (named.name, type(named), named.properties) == ("mine", Named, PROFILING)
    assert type(queue) is type(cl.enqueue_marker(queue).command_queue) is cl.CommandQueue
    assert Named.__bases__ == (cl._cl.CommandQueue,)


def test_a_queue_keeps_the_properties_it_asked_for(queue, context):
    wanted = queue.device.queue_properties & cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
    assert cl.CommandQueue(context, queue.device, wanted).properties == wanted | PROFILING
    if context._get_cl_version() >= (2, 0):
        listed = [cl.queue_properties.PROPERTIES, wanted]
        assert cl.CommandQueue(context, properties=listed).properties == wanted | PROFILING
        assert cl.CommandQueue(context, properties=[]).properties == PROFILING


@pytest.mark.parametrize(
    "mistake",
    [
        lambda queue, kernel: cl.enqueue_nd_range_kernel(queue, kernel, (8,), None),
        lambda queue, kernel: cl.enqueue_copy(queue, new_buffer(queue.context, 4), bytes(8)),
        lambda queue, kernel: cl.CommandQueue("not a context"),
    ],
    ids=["kernel", "transfer", "queue"],
)
def test_the_programs_mistakes_raise_as_without_timing(manager, context, twice, mistake):
    def error():
        with pytest.raises((cl.Error, TypeError)) as caught:
            mistake(cl.CommandQueue(context), twice)
        return traceback.format_exception(caught.value)

    expected = error()
    with install(manager):
        assert error() == expected
    assert not manager.report()


def test_a_fault_in_timing_never_reaches_the_program(manager, queue, twice):
    for taken in ("kernel:twice", "copy:to_device"):
        manager.add_sample(taken, 1)
    numbers, buffer = np.arange(8, dtype="i4"), new_buffer(queue.context)
    cl.enqueue_copy(queue, buffer, numbers)
    twice(queue, (8,), None, buffer)
    cl.enqueue_copy(queue, numbers, buffer)
    assert numbers.tolist() == list(range(0, 16, 2))


def test_closing_puts_pyopencl_back(manager, context, twice):
    before = dict(vars(cl)), dict(vars(cl._cl))
    install(manager).close()
    assert (vars(cl), vars(cl._cl)) == before
    queue = cl.CommandQueue(context)
    twice(queue, (8,), None, new_buffer(context)).wait()
    assert not queue.properties
    assert not manager.report()
