import io
import time

import pytest

from runtimemeasure import Stopwatch, TimerError


def test_intervals_add_up_and_print_their_message(clock, capsys):
    watch = Stopwatch("load")
    clock.advance(2)
    assert watch.elapsed_ms() == pytest.approx(2)
    clock.advance(1)
    watch.restart()
    clock.advance(4)
    assert watch.stop() == pytest.approx(4)
    assert watch.total_ms == pytest.approx(7)
    assert capsys.readouterr() == ("", "load ...\nload: 3.000 ms\n")
    watch.reset()
    assert watch.total_ms == 0


def test_a_second_stop_is_an_error_and_counts_nothing(clock):
    with Stopwatch() as watch:
        clock.advance(5)
    with pytest.raises(TimerError, match="not running"):
        watch.stop()
    assert watch.total_ms == pytest.approx(5)


def test_a_record_marks_the_end_and_the_watch_runs_on(clock):
    file = io.StringIO()
    watch = Stopwatch(file=file, start=False)
    with pytest.raises(TimerError, match="recorded nothing"):
        watch.print()
    watch.start()
    clock.advance(1)
    watch.record()
    clock.advance(1)
    watch.print("first\x1b")
    assert file.getvalue() == "first\\x1b: 1.000 ms\n"
    assert watch.stop() == pytest.approx(2)


def test_it_waits_for_the_device_only_when_read(device):
    began = time.perf_counter()
    with device.gate():
        watch = Stopwatch(on=device.on)
        work = device.work(5)
        watch.record()
    recorded_ms = watch.recorded_ms
    assert work() * 0.98 <= recorded_ms <= watch.elapsed_ms()
    assert watch.stop() <= (time.perf_counter() - began) * 1e3


def test_it_moves_to_another_clock_only_while_stopped(device):
    watch = Stopwatch()
    with pytest.raises(TimerError, match="Stop it first"):
        watch.on = device.on
    first = watch.stop()
    with pytest.raises(TimerError, match="got 'gpu'"):
        watch.on = "gpu"
    watch.on = device.on
    with watch:
        work = device.work(5)
    assert watch.total_ms >= first + work() * 0.98
