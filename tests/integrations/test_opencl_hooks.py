"""The automatic timing of pyopencl. The commands' own events are the reference."""

import array
import functools
import math
import threading
import time
import traceback
import weakref

import numpy as np
import pytest
from opencl_devices import PROFILING, cl
from opencl_hooking import timing_kernels
from rigs import enabled_manager

from runtimemeasure import TimerWarning

pytestmark = pytest.mark.filterwarnings("ignore::pyopencl.CompilerWarning")

TWICE = "kernel void twice(global int *x) { x[get_global_id(0)] *= 2; }"


@pytest.fixture
def context(cl_device):
    return cl.Context([cl_device])


@pytest.fixture
def queue(manager, context):
    """Made without asking for profiling."""
    with timing_kernels(manager):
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


def on_device(report):
    return {name: m for name, m in report.items() if m.backend == "opencl"}


@pytest.fixture
def check(manager):
    def one_run(event, name, size):
        ((found, run),) = on_device(manager.report(reset=True)).items()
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
    assert not on_device(manager.report())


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


def test_a_command_that_the_program_adds_late_counts_once(manager, queue, twice):
    buffer = new_buffer(queue.context)
    with manager.cl_timer("region", queue):
        events = [twice(queue, (8,), None, buffer) for _ in range(200)]
        queue.finish()
        for event in events:
            manager.add_cl_event("mine", event, queue=queue)
    report = manager.report()
    region, mine, automatic = report["region"], report["mine"], report["kernel:twice"]
    assert (mine.count, mine.self_ms, mine.automatic) == (200, own_ms(*events), False)
    assert (automatic.count, automatic.total_ms, automatic.automatic) == (200, own_ms(*events), True)
    assert region.total_ms - region.self_ms == own_ms(*events)
    assert region.busy_ms == pytest.approx(mine.total_ms, abs=1e-3)


@pytest.mark.parametrize("on_host", [False, True])
def test_automatic_runs_leave_a_timer_its_self_time(manager, queue, on_host):
    with manager.regular_timer("halo") if on_host else manager.cl_timer("halo", queue):
        cl.enqueue_copy(queue, np.empty(4096, "u1"), new_buffer(queue.context))
    tree = manager.report().tree
    assert {path[1] for path in tree if path[1:]} == {"alloc:buffer", "copy:to_host", "wait:enqueue_copy"}
    assert tree["halo"].self_ms == tree["halo"].total_ms > 0


def test_different_kernels_of_one_name_are_kept_apart(manager, queue):
    source = "kernel void same(global int *x) { x[0] = VALUE; }"
    builds = [(source, "-DVALUE=1"), (source, "-DVALUE=2"), (source.replace("[0]", "[1]"), "-DVALUE=1")]
    buffer, events = new_buffer(queue.context), [[], [], []]
    for index in (0, 1, 2, 1, 2, 2):
        source, options = builds[index]
        kernel = cl.Program(queue.context, source).build(options).same
        events[index].append(kernel(queue, (1,), None, buffer))
        manager.configure(kernels=False)
        manager.configure(kernels=True)
    found = {name: (m.count, m.total_ms) for name, m in on_device(manager.report()).items()}
    names = ["kernel:same", "kernel:same #2", "kernel:same #3"]
    assert found == {name: (len(own), own_ms(*own)) for name, own in zip(names, events, strict=True)}


def test_a_kernel_from_a_binary_or_from_all_kernels_is_timed(manager, queue):
    program, buffer = cl.Program(queue.context, TWICE).build(), new_buffer(queue.context)
    loaded = cl.Program(queue.context, [queue.device], program.binaries).build()
    for kernel in (program.all_kernels()[0], loaded.twice):
        kernel.set_args(buffer)
        cl.enqueue_nd_range_kernel(queue, kernel, (8,), None)
    assert sum(m.count for m in on_device(manager.report()).values()) == 2


def test_maps_are_commands_of_no_known_size(manager, queue):
    mapped, event = cl.enqueue_map_buffer(queue, new_buffer(queue.context), cl.map_flags.READ, 0, 64, "u1")
    events = event, mapped.base.release(queue)
    report = manager.report()
    assert (report["copy:map"].count, report["copy:map"].quantity) == (2, 0)
    assert (report["copy:map"].total_ms, report["wait:enqueue_map"].count) == (own_ms(*events), 1)


WAITS = {
    "wait:queue.finish": lambda queue, event, buffer: queue.finish(),
    "wait:event.wait": lambda queue, event, buffer: event.wait(),
    "wait:wait_for_events": lambda queue, event, buffer: cl.wait_for_events([event]),
    "wait:enqueue_copy": lambda queue, event, buffer: cl.enqueue_copy(queue, bytearray(8), buffer),
}


@pytest.mark.parametrize("name", WAITS)
def test_a_wait_lasts_as_long_as_the_host_was_blocked(manager, queue, twice, name):
    if queue.device.platform.name == "Oclgrind":
        pytest.skip("Oclgrind cannot flush a queue that waits for a user event")
    gate, buffer = cl.UserEvent(queue.context), new_buffer(queue.context)
    event = twice(queue, (8,), None, buffer, wait_for=[gate])
    opener = threading.Timer(0.2, gate.set_status, [cl.command_execution_status.COMPLETE])
    opener.start()
    began = time.perf_counter()
    WAITS[name](queue, event, buffer)
    blocked_ms = (time.perf_counter() - began) * 1e3
    opener.join()
    ((found, wait),) = [(key, m) for key, m in manager.report().items() if m.family == "wait"]
    assert (found, wait.count, wait.backend, wait.automatic) == (name, 1, "host", True)
    assert blocked_ms / 2 < wait.total_ms <= blocked_ms


def test_a_transfer_that_does_not_block_is_no_wait(manager, queue):
    event = cl.enqueue_copy(queue, new_buffer(queue.context), bytes(8), is_blocking=False)
    assert list(manager.report()) == ["alloc:buffer", "copy:to_device"]
    event.wait()


def test_builds_and_allocations_are_host_runs(manager, queue):
    from pyopencl import tools

    with manager.regular_timer("build"):
        cl.Program(queue.context, TWICE + "kernel void another() {}").build()
    with manager.regular_timer("upload"):
        new_buffer(queue.context, 1 << 20)
        cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, size=24)
        tools.MemoryPool(tools.ImmediateAllocator(queue))(100)
    tree = manager.report().tree
    assert tree["build"].total_ms / 2 < tree["build", "compile:another"].total_ms <= tree["build"].total_ms
    buffers, pooled = tree["upload", "alloc:buffer"], tree["upload", "alloc:allocator"]
    assert (buffers.count, buffers.quantity, buffers.unit, pooled.quantity) == (2, (1 << 20) + 24, "B", 100)
    assert 0 < buffers.total_ms + pooled.total_ms <= tree["upload"].total_ms


def test_a_queue_from_before_has_its_commands_dropped_with_the_remedy(manager, context, twice):
    if context.devices[0].platform.name == "Oclgrind":
        pytest.skip("Oclgrind stamps the events of any queue")
    earlier, with_profiling = cl.CommandQueue(context), cl.CommandQueue(context, properties=PROFILING)
    with timing_kernels(manager):
        for each in (earlier, with_profiling):
            twice(each, (8,), None, new_buffer(context)).wait()
    with pytest.warns(TimerWarning, match="PROFILING_ENABLE"):
        timing = manager.get_timing("kernel:twice")
    assert (timing.count, timing.dropped) == (1, 1)


def test_each_manager_sees_each_command_once_while_it_asks(manager, queue, twice):
    other, buffer = enabled_manager(), new_buffer(queue.context)
    manager.configure(kernels=True)
    twice(queue, (8,), None, buffer)
    with timing_kernels(other):
        twice(queue, (8,), None, buffer)
        manager.configure(kernels=False)
        for _ in range(2):
            twice(queue, (8,), None, buffer)
    assert [each.get_timing("kernel:twice").count for each in (manager, other)] == [2, 3]


def test_pauses_and_disable_apply(manager, queue, twice):
    buffer = new_buffer(queue.context)
    manager.reset()
    with manager.paused():
        twice(queue, (8,), None, buffer).wait()
    manager.disable()
    twice(queue, (8,), None, buffer).wait()
    assert not manager.report()


def test_the_timers_own_commands_and_buffers_are_not_the_programs(manager, queue, monkeypatch):
    from runtimemeasure.backends.opencl_device import device_of

    monkeypatch.setattr(device_of(queue.device, queue), "marks_with_fills", True)
    with manager.cl_timer("empty", queue):
        pass
    report = manager.report()
    assert (list(report), report.notices, report["empty"].busy_ms) == (["empty"], (), 0)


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
        lambda queue, kernel: cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, 0),
        lambda queue, kernel: cl.wait_for_events([None]),
    ],
    ids=["kernel", "transfer", "queue", "buffer", "wait"],
)
def test_the_programs_mistakes_raise_as_without_timing(manager, context, twice, mistake):
    def error():
        with pytest.raises((cl.Error, TypeError, RuntimeError)) as caught:
            mistake(cl.CommandQueue(context), twice)
        return traceback.format_exception(caught.value)

    expected = error()
    with timing_kernels(manager):
        assert error() == expected
    assert not on_device(manager.report())


def test_a_name_that_the_program_uses_is_left_to_it(manager, queue, twice):
    manager.add_sample("kernel:twice", 1)
    event = twice(queue, (8,), None, new_buffer(queue.context))
    report = manager.report()
    assert (report["kernel:twice"].total_ms, report["kernel:twice"].automatic) == (1, False)
    assert report["kernel:twice #2"].total_ms == own_ms(event)


def test_a_fault_in_timing_never_reaches_the_program(manager, queue, twice, monkeypatch):
    numbers, buffer = np.arange(8, dtype="i4"), new_buffer(queue.context)
    monkeypatch.setattr("runtimemeasure.integrations.names.Names.timer", lambda *_: 1 / 0)
    with manager.regular_timer("job"):
        cl.enqueue_copy(queue, buffer, numbers)
        twice(queue, (8,), None, buffer)
        cl.enqueue_copy(queue, numbers, buffer)
    assert numbers.tolist() == list(range(0, 16, 2))
    report = manager.report()
    assert math.isnan(report["job"].busy_ms)
    assert report.notices == ("Some OpenCL calls could not be timed: division by zero",)


def test_turning_it_off_puts_pyopencl_back(manager, context, twice):
    def attributes():
        classes = [value for value in vars(cl._cl).values() if isinstance(value, type)]
        return [dict(vars(owner)) for owner in (cl, cl._cl, cl.Program, *classes)]

    before = attributes()
    with timing_kernels(manager):
        imported_by_name = cl.wait_for_events
    assert attributes() == before
    queue = cl.CommandQueue(context)
    imported_by_name([twice(queue, (8,), None, new_buffer(context))])
    assert not queue.properties
    assert not manager.report()


def test_a_command_added_under_its_automatic_name_counts_once_there(manager, queue, twice):
    manager.add_cl_event("kernel:twice", twice(queue, (8,), None, new_buffer(queue.context)), queue=queue)
    report = manager.report()
    assert (report["kernel:twice"].count, report["kernel:twice (added)"].count) == (1, 1)
