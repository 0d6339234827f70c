"""`watch` gives each module its own forward and backward time, and changes nothing else."""

import copy
import dataclasses
import functools
import gc
import io
import weakref

import pytest
from torch_tools import (
    BACKEND,
    DEVICE,
    GPU,
    checkpoint,
    counts_of,
    nn,
    rows_of,
    table_of,
    torch,
    torch_warnings,
    use_autograds_threads,
)

from runtimemeasure import RuntimeMeasurementsManager, TimerError
from runtimemeasure.pytorch import watch

pytestmark = torch_warnings


@functools.cache
def cycles_per_ms():
    start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    for _ in range(3):
        start.record()
        torch.cuda._sleep(50_000_000)
        stop.record()
        stop.synchronize()
    return 50_000_000 / start.elapsed_time(stop)


class Work(torch.autograd.Function):
    """Takes `ms` forward, and twice that backward."""

    spend = None

    @staticmethod
    def forward(context, x, ms):
        context.ms = ms
        context.save_for_backward(x)
        Work.spend(ms)
        return x * 2

    @staticmethod
    def backward(context, gradient):
        _ = context.saved_tensors  # Checkpointing recomputes here.
        Work.spend(2 * context.ms)
        return gradient * 2, None


class Layer(nn.Module):
    def __init__(self, ms):
        super().__init__()
        self.ms, self.weight = ms, nn.Parameter(torch.ones(4))

    def forward(self, x):
        return Work.apply(x * self.weight, self.ms)


class Net(nn.Module):
    def __init__(self, function, **children):
        super().__init__()
        self.function = function
        for name, child in children.items():
            self.add_module(name, child)

    def forward(self, *args, **kwargs):
        return self.function(self, *args, **kwargs)


@pytest.fixture(params=["cpu", "threaded"])
def check(request, monkeypatch):
    """Checks one step's milliseconds by path: exactly on a fake clock, and within 0.4 on a GPU."""
    device = "cpu" if request.param == "cpu" else DEVICE
    if request.param == "threaded":
        use_autograds_threads(monkeypatch)
    on_gpu = device == "cuda"
    if on_gpu:
        monkeypatch.setattr(Work, "spend", lambda ms: torch.cuda._sleep(int(ms * cycles_per_ms())))
    else:
        monkeypatch.setattr(Work, "spend", request.getfixturevalue("clock").advance)

    def check(model, expected, loss_of=torch.sum, needs_gradient=False, backward=torch.Tensor.backward):
        manager = RuntimeMeasurementsManager.isolated()
        watch(model.to(device), manager=manager)
        manager.enable()
        for _ in range(3):  # The second is the first to add to a gradient, and loads that kernel.
            manager.report(reset=True)
            x = torch.ones(2, 3, 4, device=device, requires_grad=needs_gradient)
            Work.spend(50)  # The host gets ahead of the GPU.
            backward(loss_of(model(x)))
        found = {" > ".join(path): row.total_ms for path, row in rows_of(manager).items()}
        tolerance = {"abs": 0.4, "rel": 0.03} if on_gpu else {"abs": 1e-6}
        assert found == pytest.approx(expected, **tolerance), table_of(manager)
        assert not any(row.open or row.dropped for row in rows_of(manager).values()), table_of(manager)
        return manager

    return check


def tree(forward, backward, **children):
    """The paths of a `Net`, from each child's forward and backward time."""
    paths = {"Net": forward, "Net backward": backward}
    for name, (forward_ms, backward_ms) in children.items():
        paths[f"Net > {name}"] = forward_ms
        paths[f"Net backward > {name} backward"] = backward_ms
    return {path: ms for path, ms in paths.items() if ms is not None}


@pytest.mark.parametrize("needs_gradient", [False, True])
def test_a_chain_with_the_parents_own_work_between(check, needs_gradient):
    model = Net(lambda n, x: Work.apply(n.b(Work.apply(n.a(x), 4)), 8), a=Layer(1), b=Layer(2))
    check(model, tree(15, 30, a=(1, 2), b=(2, 4)), needs_gradient=needs_gradient)


def test_a_branch_does_not_get_the_work_beside_it(check):
    def forward(net, x):
        x = net.a(x)
        beside = Work.apply(x, 8)
        return net.b(x) + net.c(x=x) + beside

    check(Net(forward, a=Layer(1), b=Layer(2), c=Layer(4)), tree(15, 30, a=(1, 2), b=(2, 4), c=(4, 8)))


def test_a_model_does_not_get_the_work_of_an_unwatched_one(check):
    other = Layer(8)
    model = Net(lambda net, x: net.a(x), a=Layer(1))
    earlier = []

    def loss_of(y):
        return y.sum() + earlier.pop()

    class Outer(Net):
        def __call__(self, x):
            earlier.append(other.to(x.device)(x).sum())
            return super().__call__(x)

    model.__class__ = type("Net", (Outer,), {})
    check(model, tree(1, 2, a=(1, 2)), loss_of)


def test_a_parent_that_begins_with_a_child_ends_with_it(check):
    inner = nn.Sequential(Layer(1), Layer(2))

    def forward(net, x):
        beside = Work.apply(x, 8)
        return net.a(x) + beside

    forward_ms = {"Net > a > a.0": 1, "Net > a > a.1": 2}
    backward_ms = {f"Net backward > a backward > a.{index} backward": ms for index, ms in enumerate((2, 4))}
    check(Net(forward, a=inner), tree(11, 22, a=(3, 6)) | forward_ms | backward_ms, needs_gradient=True)


def test_a_module_called_twice_has_two_runs(check):
    manager = check(
        Net(lambda n, x: n.a(n.b(n.a(x))), a=Layer(1), b=Layer(4)), tree(6, 12, a=(2, 4), b=(4, 8))
    )
    assert [manager.get_timing(name).count for name in ("a", "a backward", "Net backward")] == [2, 2, 1]


@pytest.mark.parametrize("in_place", ["module", "parent"])
def test_a_view_that_is_then_changed_in_place(check, in_place):
    def forward(net, x):
        x = net.a(x)
        return net.b(net.relu(x) if in_place == "module" else x.relu_())

    viewing = Net(lambda net, x: Work.apply(x * net.weight, 1).add(1).view(6, 4))
    viewing.weight = nn.Parameter(torch.ones(4))
    relu = {"relu": (0, 0)} if in_place == "module" else {}
    check(Net(forward, a=viewing, relu=nn.ReLU(True), b=Layer(2)), tree(3, 6, a=(1, 2), b=(2, 4), **relu))


@dataclasses.dataclass
class Output:
    parts: dict
    nothing: object = None


def test_outputs_in_dicts_and_dataclasses(check):
    def forward(net, x):
        early = net.a(x)
        return Output({"early": [early], "late": Work.apply(net.b(x), 4), "unused": net.c(x)})

    model = Net(forward, a=Layer(1), b=Layer(2), c=Layer(8))
    expected = tree(15, 14, a=(1, 2), b=(2, 4), c=(8, None))
    check(model, expected, lambda out: (out.parts["early"][0] + out.parts["late"]).sum())


def test_frozen_layers_have_a_backward_pass_only_where_gradients_pass_through(check):
    a, c = Layer(1).requires_grad_(False), Layer(4).requires_grad_(False)
    model = Net(lambda n, x: n.same(n.c(n.b(n.a(x)))), a=a, b=Layer(2), c=c, same=nn.Identity())
    check(model, tree(7, 12, a=(1, None), b=(2, 4), c=(4, 8), same=(0, None)))


@pytest.mark.parametrize("reentrant", [False, True])
def test_recomputation_counts_in_the_backward_pass(check, reentrant):
    def forward(net, x):
        x = net.a(x)
        for layer in (net.b, net.c):
            x = checkpoint(layer, x, use_reentrant=reentrant)
        return Work.apply(x, 8)

    model = Net(forward, a=Layer(1), b=Layer(2), c=Layer(4))
    manager = check(model, tree(15, 36, a=(1, 2), b=(2, 6), c=(4, 12)))
    assert set(counts_of(manager).values()) == {1}, table_of(manager)


def test_a_reentrant_checkpoint_around_several_modules(check):
    def forward(net, x):
        return checkpoint(lambda x: net.c(net.b(x)), net.a(x), use_reentrant=True)

    model = Net(forward, a=Layer(1), b=Layer(2), c=nn.Sequential(Layer(4)))
    deeper = {"Net > c > c.0": 4, "Net backward > c backward > c.0 backward": 8}
    manager = check(model, tree(7, 20, a=(1, 2), b=(2, 6), c=(4, 12)) | deeper)
    assert manager.get_timing("b backward").calls == 1


def test_a_second_pass_through_a_kept_graph(check):
    def twice(loss):
        loss.backward(retain_graph=True)
        loss.backward()

    model = Net(lambda n, x: n.b(n.a(x)), a=Layer(1), b=Layer(2))
    manager = check(model, tree(3, 12, a=(1, 4), b=(2, 8)), backward=twice)
    assert manager.get_timing("a backward").calls == 2


def mlp():
    torch.manual_seed(0)
    layers = [nn.Linear(4, 8), nn.ReLU(True), nn.Dropout(0.5), nn.LayerNorm(8), nn.Linear(8, 2)]
    return nn.Sequential(*layers).to(DEVICE)


def ones():
    return torch.ones(2, 3, 4, device=DEVICE)


def step(model):
    torch.manual_seed(1)
    y = model(ones())
    y.float().square().sum().backward()
    return [y, *(parameter.grad for parameter in model.parameters())]


def assert_identical(found, expected):
    torch.testing.assert_close(found, expected, rtol=0, atol=0)


MLP = ["Sequential", *(f"Sequential > {index}" for index in range(5))]
MLP += [f"{path} backward".replace(" >", " backward >") for path in MLP]


@pytest.mark.parametrize("autocast", [False, True])
def test_outputs_and_gradients_are_identical(manager, autocast):
    with torch.autocast(DEVICE, enabled=autocast):
        expected = step(mlp())
        with watch(model := mlp(), manager=manager):
            assert_identical(step(model), expected)
    assert counts_of(manager) == dict.fromkeys(MLP, 1), table_of(manager)
    assert {row.backend for row in rows_of(manager).values()} == {BACKEND}


def test_a_fused_transformer_layer_stays_fused(manager):
    layer = nn.TransformerEncoderLayer(4, 2, 8, batch_first=True).to(DEVICE).eval()
    with torch.no_grad():
        expected = layer(ones())
        with watch(layer, manager=manager):
            assert_identical(layer(ones()), expected)
    assert counts_of(manager) == {"TransformerEncoderLayer": 1}


@pytest.mark.parametrize(
    ("depth", "names"),
    [(0, []), (1, ["blocks.0", "blocks.1.x"]), (2, ["blocks.0", "blocks.0.0", "blocks.1.x"])],
)
def test_containers_are_no_level(manager, depth, names):
    blocks = nn.ModuleList([nn.Sequential(nn.ReLU()), nn.ModuleDict({"x": nn.Tanh()})])
    model = Net(lambda net, x: net.blocks[1].x(net.blocks[0](x)), blocks=blocks)
    watch(model, depth=depth, manager=manager)
    model(ones())
    assert sorted(manager.report()) == ["Net", *names]


@pytest.mark.parametrize("arguments", [{"model": len}, {"depth": -1}, {"depth": 1.5}, {"manager": None}])
def test_misuse_raises(arguments):
    with pytest.raises(TimerError):
        watch(**{"model": nn.ReLU(), **arguments})


def test_removing_in_any_order_leaves_the_model_as_it_was(manager):
    model, other = mlp(), RuntimeMeasurementsManager.isolated()
    other.enable()
    before = [set(vars(module)) for module in model.modules()]
    first, second = watch(model, manager=manager), watch(model, manager=other)
    for handle in (first, second, second):
        step(model)
        handle.remove()
    assert (counts_of(manager), counts_of(other)) == (dict.fromkeys(MLP, 1), dict.fromkeys(MLP, 2))
    assert [set(vars(module)) for module in model.modules()] == before


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
@pytest.mark.parametrize("where", ["forward", "backward"])
def test_an_exception_leaves_no_timer_open(manager, where, error):
    def fail(*_):
        raise error

    watch(model := mlp(), manager=manager)
    hook = model[3].register_forward_hook(fail) if where == "forward" else model[3].weight.register_hook(fail)
    with pytest.raises(error):
        step(model)
    hook.remove()
    assert not any(row.open for row in rows_of(manager).values()), table_of(manager)
    manager.reset()
    step(model)
    assert counts_of(manager) == dict.fromkeys(MLP, 1), table_of(manager)


def test_copies_and_saved_models_are_not_watched(manager):
    model = nn.Sequential(nn.utils.parametrizations.weight_norm(nn.Linear(4, 4)), nn.GRU(4, 2))
    model.handle = watch(model, manager=manager)
    x = torch.ones(3, 4)
    with manager.paused():
        expected = model(x)
    assert_identical(copy.deepcopy(model)(x), expected)
    torch.save(model[1], file := io.BytesIO())
    assert b"runtimemeasure" not in file.getvalue()
    torch.load(io.BytesIO(file.getvalue()), weights_only=False)(x)
    # DataParallel's copies must use their own weights.
    replica = model[1]._replicate_for_data_parallel()
    replica.forward = lambda x: "replica"
    assert replica(x) == "replica"
    assert counts_of(manager) == {}


def test_distributed_data_parallel(manager, tmp_path):
    expected = step(mlp())
    store = torch.distributed.FileStore(str(tmp_path / "store"), 1)
    torch.distributed.init_process_group("gloo", store=store, rank=0, world_size=1)
    try:
        watch(model := mlp(), manager=manager)
        parallel = nn.parallel.DistributedDataParallel(model)
        for _ in range(3):
            parallel.zero_grad()
            assert_identical(step(parallel), expected)
    finally:
        torch.distributed.destroy_process_group()
    assert counts_of(manager) == dict.fromkeys(MLP, 3), table_of(manager)


def test_steps_that_are_left_out_and_a_disabled_manager_record_nothing(manager):
    watch(model := mlp(), manager=manager)
    for _ in manager.steps(range(8), every=4):
        step(model)
    manager.disable()
    step(model)
    assert counts_of(manager) == dict.fromkeys(MLP, 2), table_of(manager)


def test_exporting_records_no_runs(manager):
    watch(model := mlp().eval(), manager=manager)
    exported = torch.export.export(model, (ones(),)).module()
    assert counts_of(manager) == {}
    assert_identical(exported(ones()), model(ones()))


def test_the_graph_is_freed_without_the_garbage_collector(manager):
    watch(model := mlp(), manager=manager)
    gc.disable()
    try:
        x = ones()
        saved = weakref.ref(x)
        model(x)
        del x
        assert saved() is None
    finally:
        gc.enable()


@pytest.mark.skipif(not GPU, reason="needs a real GPU")
def test_a_model_that_moves_to_the_gpu(manager):
    watch(model := nn.Linear(4, 4), manager=manager)
    model(torch.ones(4))
    model.cuda()(ones())
    assert {name: row.backend for name, row in manager.report().items()} == {
        "Linear": "host",
        "Linear (cuda)": "cuda",
    }


@pytest.mark.parametrize("breaks", [False, True])
@pytest.mark.parametrize("how", ["wrap, watch", "watch, wrap", "in place, watch", "watch, in place"])
def test_a_compiled_model_is_timed_whole(manager, how, breaks):
    def forward(net, x):
        x = x.sin()
        if breaks:
            torch._dynamo.graph_break()
        return x.cos()

    def run(steps):
        torch._dynamo.reset()
        graphs = []

        def backend(graph, inputs):
            graphs.append([str(node.target) for node in graph.graph.nodes if node.op.startswith("call")])
            return graph.forward

        model = Net(lambda net, x: net.b(net.a(x)), a=mlp(), b=Net(forward))
        for action in steps:
            if action == "watch":
                watch(model, depth=1, manager=manager)
            elif action == "wrap":
                model = torch.compile(model, backend=backend, fullgraph=not breaks)
            else:
                model.compile(backend=backend, fullgraph=not breaks)
        step(model)
        with torch.compiler.set_stance("fail_on_recompile"):
            return graphs, step(model)

    steps = how.split(", ")
    (graphs, values), (expected_graphs, expected) = run(steps), run(set(steps) - {"watch"})
    assert graphs == expected_graphs
    assert_identical(values, expected)
    assert counts_of(manager) == {"Net": 2, "Net backward": 2}, table_of(manager)
    listed = "'a', 'b'" if steps[0] == "watch" else "the submodules of 'Net'"
    assert f"record nothing: {listed}." in manager.report().notices[0]


def test_compiled_layers_are_timed_and_share_one_compile(manager):
    torch._dynamo.reset()
    graphs = []
    model = nn.Sequential(*(Net(lambda net, x: net.a(x), a=nn.Linear(4, 4)) for _ in range(10))).to(DEVICE)

    def backend(graph, inputs):
        graphs.append(graph)
        return graph.forward

    for layer in model:
        layer.compile(backend=backend, fullgraph=True)
    watch(model, manager=manager)
    model(ones().requires_grad_()).sum().backward()
    assert (len(graphs), len(counts_of(manager))) == (1, 22), table_of(manager)
