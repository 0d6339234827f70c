"""Timers inside torch.compile compile to nothing: the graphs are those of the same code without them."""

import functools
import logging
import os
import re
from types import SimpleNamespace

import pytest
from subprocesses import run_python
from torch_tools import DEVICE, WORD, timer, torch, torch_warnings

import runtimemeasure
from runtimemeasure import RuntimeMeasurementsManager

pytestmark = torch_warnings
X = torch.arange(4.0, device=DEVICE)


class Graphs(list):
    """A backend that keeps the operations of each graph."""

    def __call__(self, graph, inputs):
        self.append([str(node.target) for node in graph.graph.nodes if node.op.startswith("call")])
        return graph.forward


@pytest.fixture(autouse=True)
def quiet_dynamo():
    """Dynamo logs no warning, and looks at none of our frames."""
    torch._dynamo.reset()
    records, handler = [], logging.Handler(logging.WARNING)
    handler.emit = records.append
    logging.getLogger("torch._dynamo").addHandler(handler)
    yield
    logging.getLogger("torch._dynamo").removeHandler(handler)
    assert [record.getMessage() for record in records] == []
    ours = os.path.dirname(runtimemeasure.__file__) + os.sep
    compiled = [ref() for ref in torch._dynamo.convert_frame.output_codes.seen]
    assert [code for code in compiled if code and code.co_filename.startswith(ours)] == []


def graphs_of(function, between=lambda: None, **options):
    torch._dynamo.reset()
    graphs = Graphs()
    compiled = torch.compile(function, backend=graphs, **options)
    first = compiled(X)
    with torch.compiler.set_stance("fail_on_recompile"):
        for _ in range(2):
            between()
            assert torch.equal(compiled(X), first)
    return graphs, first.tolist()


def named(manager):
    (notice,) = manager.report().notices
    assert "kernels=True" in notice
    assert "torch.compiler.disable" in notice
    return re.search(r"nothing: (.*)\. To", notice)[1].replace("'", "").split(", ")


def forms(m, middle):
    """Each form computes sin, `middle` and cos, and gives the names that the report must list."""
    start, stop, scope = (getattr(m, f"{verb}{WORD}_timer") for verb in ("start_", "stop_", ""))
    outside, pause = scope("a"), m.paused()

    def pair(x):
        m.start_regular_timer("a")
        x = middle(x.sin())
        m.stop_regular_timer("a", quantity=x.numel())
        return x.cos()

    def numbered(x):
        m.start_numbered_cuda_timer(name="a")
        x = middle(x.sin())
        m.stop_numbered_cuda_timer("a")
        return x.cos()

    def bound(x):
        start("a")
        later = m.add_sample
        x = middle(x.sin())
        stop("a")
        later("b", 1.0)
        return x.cos()

    def block(x):
        with m.regular_timer("a"), scope("b", numbered=True):
            x = middle(x.sin())
        return x.cos()

    def stages(x):
        with scope("a") as stage:
            x = middle(x.sin())
            stage.next("b")
            stage.add_quantity(4)
            return x.cos()

    def made_outside(x):
        with outside as stage, pause:
            x = middle(x.sin())
            stage.next("b")
        return x.cos()

    def made_earlier(x):
        later = scope("a")
        with later:
            x = middle(x.sin())
        with later:
            return x.cos()

    def asking(x):
        if m.is_enabled():
            start("never")
        with scope("a"):
            return middle(x.sin()).cos()

    def pauses_and_steps(x):
        m.start_step()
        m.pause()
        with m.step(), m.paused():
            x = middle(x.sin())
        m.resume()
        m.end_step()
        for function in m.steps([torch.cos], every=2):
            x = function(x)
        return x

    def decorated_inside(x):
        return scope("a")(middle)(x.sin()).cos()

    class Layer(torch.nn.Module):
        @scope("a")
        def forward(self, x, *, unused=1):
            return middle(x)

    @scope("a")
    def generate():
        yield torch.sin

    function, layer, partial = scope("a")(middle), Layer(), scope("a")(functools.partial(middle))
    return {
        "pair": (pair, ["a"]),
        "numbered": (numbered, ["a"]),
        "bound": (bound, ["a", "b"]),
        "block": (block, ["a", "b"]),
        "stages": (stages, ["a", "b"]),
        "made outside": (made_outside, ["a", "paused()", "b"]),
        "made earlier": (made_earlier, ["a"]),
        "asking": (asking, ["a"]),
        "pauses and steps": (
            pauses_and_steps,
            ["start_step()", "pause()", "step()", "paused()", "resume()", "end_step()", "steps()"],
        ),
        "decorated inside": (decorated_inside, ["a"]),
        "decorator": (lambda x: function(x.sin()).cos(), ["a"]),
        "method": (lambda x: layer(x.sin(), unused=2).cos(), ["a"]),
        "callable": (lambda x: partial(x.sin()).cos(), ["a"]),
        "generator": (lambda x: middle(list(generate())[0](x)).cos(), ["a"]),  # noqa: RUF015
    }


def whole(x):
    return x.exp().neg()


def broken(x):
    x = x.exp()
    torch._dynamo.graph_break()
    return x.neg()


def operations(graphs):
    """Without the difference between `x.sin()` and `torch.sin(x)`."""
    return [[re.sub(r"<built-in method (\w+) .*", r"\1", name) for name in graph] for graph in graphs]


@pytest.mark.parametrize("middle", [whole, broken])
@pytest.mark.parametrize("form", forms(RuntimeMeasurementsManager.isolated(), whole))
def test_every_form_compiles_to_nothing_enabled_or_not(form, middle):
    manager = RuntimeMeasurementsManager.isolated()
    function, names = forms(manager, middle)[form]
    expected, values = graphs_of(lambda x: middle(x.sin()).cos())

    def switch():
        manager.disable() if manager.is_enabled() else manager.enable()

    for _ in range(2):
        graphs, result = graphs_of(function, switch, fullgraph=middle is whole)
        assert (operations(graphs), result) == (operations(expected), values)
        switch()
    assert list(manager.report()) == []
    assert named(manager) == sorted(names)


def test_a_branch_on_data_inside_a_block_splits_it_as_without_the_block(manager):
    def plain(x):
        x = x.sin()
        if x.sum() > 0:
            x = x.exp()
        return x.cos()

    def timed(x):
        with timer(manager, "a") as stage:
            x = x.sin()
            if x.sum() > 0:
                x = x.exp()
            stage.next("b")
            return x.cos()

    assert graphs_of(timed) == graphs_of(plain)
    assert (list(manager.report()), named(manager)) == ([], ["a", "b"])


def test_layers_with_names_and_scopes_of_their_own_share_one_compile(manager):
    class Layer(torch.nn.Module):
        def __init__(self, name):
            super().__init__()
            self.name, self.scope, self.add = name, timer(manager, f"{name} inner"), manager.add_sample

        def forward(self, x):
            with manager.regular_timer(self.name), self.scope:
                self.add(self.name, 1.0)
                return x.sin()

    graphs = Graphs()
    for index in range(12):
        torch.compile(Layer(f"layer {index}"), backend=graphs, fullgraph=True)(X)
    assert graphs == [["sin"]]


def test_a_decorator_directly_below_compile_times_the_whole_and_shares_no_cache(manager):
    graphs, scope = Graphs(), SimpleNamespace()
    for index in range(12):  # More than the recompile limit.
        exec(f"def function(x): return x + {index}", vars(scope))
        torch.compile(timer(manager, "whole")(scope.function), backend=graphs, fullgraph=True)(X)
    assert (len(graphs), manager.get_timing("whole").count, manager.report().notices) == (12, 12, ())


def test_a_decorator_directly_below_compile_may_be_the_first_cuda_timer():
    result = run_python("""
        import cuda_tools, torch
        from runtimemeasure import manager
        manager.enable()
        timed = manager.cuda_timer("whole")(lambda x: x + 1)
        torch.compile(timed, backend="eager", fullgraph=True)(torch.ones(2))
        print(manager.get_timing("whole").count)
    """)
    assert result.stdout == "1\n", result.stderr


def test_disable_on_a_timed_function_times_it(manager):
    @torch.compiler.disable
    def block(x):
        with timer(manager, "block"):
            return x + 1

    above = torch.compiler.disable(timer(manager, "above")(whole))
    below = timer(manager, "below")(torch.compiler.disable(whole))
    graphs, _ = graphs_of(lambda x: below(above(block(x.sin()))).cos())
    assert graphs == [["sin"], ["cos"]]
    report = manager.report()
    assert ({name: report[name].count for name in report}, report.notices) == (
        {"block": 3, "above": 3, "below": 3},
        (),
    )


def test_a_function_that_was_compiled_is_still_timed_when_called_eagerly(manager):
    function = timer(manager, "a")(broken)
    graphs_of(lambda x: function(x.sin()))
    function(X)
    assert manager.get_timing("a").count == 1


def test_a_stop_in_a_stretch_that_dynamo_gives_up_on_does_not_raise(manager):
    def function(x):
        manager.start_regular_timer("a")
        manager.start_step()
        manager.pause()
        x = broken(x)
        for _ in range(2):
            x = broken(x)
        manager.resume()
        manager.end_step()
        manager.stop_regular_timer("a")
        return x

    assert graphs_of(function)[1] == whole(whole(whole(X))).tolist()


def test_other_calls_on_the_manager_still_happen(manager):
    def function(x):
        x = x.sin()
        manager.set_metadata(seen=True)
        manager.report()
        return x.cos()

    assert graphs_of(function)[0] == [["sin"], ["cos"]]
    assert manager.report().user_metadata == {"seen": True}


def test_a_timer_around_a_compiled_function_times_it(manager):
    def function(x):
        with timer(manager, "inside"):
            return x * 2

    compiled = torch.compile(function, fullgraph=True, backend="aot_eager")
    for _ in range(5):
        with timer(manager, "around"):
            assert compiled(X).tolist() == [0, 2, 4, 6]
    assert ([*manager.report()], manager.get_timing("around").count) == (["around"], 5)


def test_importing_ours_imports_no_pytorch_and_pytorch_may_come_first():
    """In the tests' own process, PyTorch comes second."""
    result = run_python("import sys, runtimemeasure; assert 'torch' not in sys.modules")
    assert result.returncode == 0, result.stderr
    result = run_python("""
        import torch._dynamo
        import runtimemeasure
        from runtimemeasure import manager

        runtimemeasure.pytorch.watch(torch.nn.ReLU())

        @torch.compile(backend="eager", fullgraph=True)
        def function(x):
            with manager.regular_timer("a"):
                return x + 1

        manager.enable()
        function(torch.ones(1))
        print(*manager.report().notices)
    """)
    assert "record nothing: 'a'." in result.stdout, result.stderr
