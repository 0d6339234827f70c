"""One report from the ranks of real MPI and torch.distributed jobs."""

import json
import re

import pytest
from launching import mpiexec, run_program, torchrun

from runtimemeasure import Report, TimerError

# Starting a job is slow, so one job tries everything, and each rank notes what happened.
COMMON = """
import json, warnings
from runtimemeasure import RuntimeMeasurementsManager, TimerError, TimerWarning

outcomes = {}
warnings.simplefilter("error", TimerWarning)

def attempt(label, *group, on=manager, action="always", **root):
    with warnings.catch_warnings(record=True, action=action, category=TimerWarning) as caught:
        try:
            report = on.gather(*group, **root)
            result = report if report is None else {name: m.rank_totals for name, m in report.items()}
        except (TimerError, TimerWarning) as error:
            result = repr(error)
    outcomes[label] = [result, *(str(w.message) for w in caught if w.category is TimerWarning)]
    with open(f"outcomes{rank}.json", "w") as file:
        json.dump(outcomes, file)

def try_the_world():
    manager.enable()
    manager.configure(timeline=True)
    if rank < 2:
        manager.add_sample("shared", 10 + 20 * rank)
        manager.add_sample(f"only {rank}", 1)
    attempt("world")
    attempt("root 1", root=1)
    attempt("bad root", root=3)
    if (report := manager.gather()) is not None:
        report.save("gathered.json")
    manager.report().save(f"own{rank}.json")

    from runtimemeasure.results import thinning
    thinning.BUDGET_BYTES, bulky = 2000, RuntimeMeasurementsManager.isolated()
    bulky.enable()
    for ms in range(200):
        bulky.add_sample("bulky", ms)
    if (report := bulky.gather()) is not None:
        report.save("bulky.json")

    faulty = RuntimeMeasurementsManager.isolated()
    faulty.enable()
    faulty.add_sample("fine", 1)
    for _ in range(2 * (rank == 1)):
        faulty.start_regular_timer("abandoned")
    attempt("read raises", on=faulty, action="error" if rank == 1 else "always")
"""

MPI_JOB = """
from mpi4py import MPI
world = MPI.COMM_WORLD
rank = world.rank
try_the_world()
attempt("subgroup", world.Split(rank == 2, key=-rank))
attempt("outside", MPI.COMM_NULL)

class Counting(MPI.Intracomm):
    def __getattribute__(self, name):
        calls.append(name)
        return super().__getattribute__(name)

many = RuntimeMeasurementsManager.isolated()
many.enable()
for names in (0, 300):
    for index in range(names):
        many.add_sample(f"name {index}", 1)
    calls = []
    many.gather(Counting(world))
    outcomes[f"calls for {names}"] = calls

MPI.Finalize()
attempt("ended")
attempt("ended, by name", world)
manager.print_all()
"""

TORCH_JOB = """
import torch.distributed as dist
dist.init_process_group("gloo")
rank = dist.get_rank()
try_the_world()
group = dist.new_group([1])
attempt("subgroup", group)
dist.barrier()
dist.destroy_process_group()
attempt("ended", group)
"""

WHOLE = {"shared": [[0, 10], [1, 30]], "only 0": [[0, 1]], "only 1": [[1, 1]]}


class Job:
    def __init__(self, source, launcher, ranks, folder):
        self.folder, self.ranks = folder, ranks
        self.stdout = run_program(COMMON + source, folder, launcher(ranks)).stdout

    def __getitem__(self, label):
        """For each rank: its result or its error, and then its warnings."""
        files = (self.folder / f"outcomes{rank}.json" for rank in range(self.ranks))
        return [json.loads(file.read_text())[label] for file in files]


@pytest.fixture(scope="module")
def mpi_job(tmp_path_factory):
    return Job(MPI_JOB, mpiexec, 3, tmp_path_factory.mktemp("mpi"))


@pytest.fixture(scope="module")
def torch_job(tmp_path_factory):
    return Job(TORCH_JOB, torchrun, 2, tmp_path_factory.mktemp("torch"))


@pytest.fixture(params=["mpi_job", "torch_job"])
def job(request):
    return request.getfixturevalue(request.param)


def test_only_the_root_gets_the_report_whatever_names_each_rank_has(job):
    assert job["world"] == [[WHOLE], [None], [None]][: job.ranks]
    assert job["root 1"] == [[None], [WHOLE], [None]][: job.ranks]


def test_ranks_past_the_budget_give_histograms(job):
    report = Report.load(job.folder / "bulky.json")
    assert [own["bulky"].median_ms == 99.5 for own in report.ranks.values()] == [True, False, False][
        : job.ranks
    ]
    assert report["bulky"].total_ms == 19_900 * job.ranks
    assert report["bulky"].median_ms == pytest.approx(99.5, rel=0.01)


def test_gathering_and_merging_files_give_the_same_report(job):
    gathered = Report.load(job.folder / "gathered.json")
    from_files = Report.merge(map(Report.load, job.folder.glob("own*.json")))
    for report in (gathered, from_files):
        assert list(report.ranks) == list(range(job.ranks))
        assert set(report) == set(WHOLE)
        assert (report["shared"].slowest_rank, report["shared"].imbalance) == (1, 1.5)
        assert all(own.timeline is not None for own in report.ranks.values())


def test_a_root_outside_the_group_is_an_error_on_every_rank(job):
    assert all(re.match(r"TimerError.*root must be", error) for [error] in job["bad root"])


def test_a_rank_whose_read_raises_hangs_no_one_and_is_named_on_the_root(job):
    (report, warning), [error], *_ = job["read raises"]
    assert report == {"fine": [[rank, 1] for rank in range(job.ranks) if rank != 1]}
    assert "rank 1 raised TimerWarning" in warning
    assert re.match(r"TimerWarning.*abandoned", error)


def test_a_communicator_numbers_its_own_ranks(mpi_job):
    backwards = {"shared": [[0, 30], [1, 10]], "only 1": [[0, 1]], "only 0": [[1, 1]]}
    assert mpi_job["subgroup"] == [[None], [backwards], [{}]]
    assert all(error.startswith("TimerError") for [error] in mpi_job["outside"])


def test_a_torch_group_numbers_its_own_ranks_and_refuses_outsiders(torch_job):
    [outsider], [member] = torch_job["subgroup"]
    assert outsider.startswith("TimerError")
    assert member == {"shared": [[0, 30]], "only 1": [[0, 1]]}
    assert all(error.startswith("TimerError") for [error] in torch_job["ended"])


def test_the_calls_to_mpi_do_not_depend_on_the_number_of_names(mpi_job):
    assert mpi_job["calls for 0"] == mpi_job["calls for 300"]
    assert all(calls.count("gather") == 1 for calls in mpi_job["calls for 300"])


@pytest.mark.parametrize("label", ["ended", "ended, by name"])
def test_after_finalize_each_rank_gets_its_own_report_and_a_warning(mpi_job, label):
    reports, warnings = zip(*mpi_job[label], strict=True)
    assert [set(report) for report in reports] == [{"shared", "only 0"}, {"shared", "only 1"}, set()]
    assert all("MPI is finalised" in warning for warning in warnings)


def test_print_all_gives_each_rank_a_labelled_table_in_one_piece(mpi_job):
    _, *pieces = re.split(r"(?i)rank (\d)", mpi_job.stdout)
    tables = dict(zip(pieces[::2], pieces[1::2], strict=True))
    rows = {rank: re.findall(r"shared|only \d", table) for rank, table in tables.items()}
    assert rows == {"0": ["shared", "only 0"], "1": ["shared", "only 1"], "2": []}


def test_with_no_world_it_gives_this_process_and_imports_no_engine(tmp_path):
    source = """
        import sys
        manager.enable()
        manager.add_sample("work", 2)
        print(manager.gather()["work"].total_ms, {"mpi4py", "torch"} & set(sys.modules))
    """
    assert run_program(source, tmp_path).stdout == "2.0 set()\n"


def test_it_never_initialises_mpi(tmp_path):
    source = """
        import mpi4py
        mpi4py.rc.initialize = False
        from mpi4py import MPI
        print(len(manager.gather()), MPI.Is_initialized())
    """
    pytest.importorskip("mpi4py")
    assert run_program(source, tmp_path).stdout == "0 False\n"


@pytest.mark.parametrize("arguments", [{"group": "world"}, {"root": -1}, {"root": 1}, {"root": "0"}])
def test_a_bad_group_or_root_is_an_error_that_names_it(manager, arguments):
    with pytest.raises(TimerError, match=next(iter(arguments))):
        manager.gather(**arguments)
