import inspect
import os
import subprocess
import sys
import threading

import pytest
import scipy.linalg  # noqa: F401  Loads SciPy's BLAS beside NumPy's.
from threadpoolctl import threadpool_info, threadpool_limits

import needlekit
from needlekit.probing.simulate import grid_points, simulate
from needlekit.threads import one_blas_thread


def blas_threads():
    return {each["num_threads"] for each in threadpool_info() if each["prefix"] == "libscipy_openblas"}


@pytest.fixture(autouse=True)
def callers_three_threads():
    with threadpool_limits(3, "blas"):
        yield


def test_blas_has_one_thread_during_a_call_and_the_callers_own_after_it_even_if_it_fails():
    seen = set()
    needlekit.run_study(simulate(grid_points(4, 4, 6.0)), progress=lambda *_: seen.update(blas_threads()))
    assert (seen, blas_threads()) == ({1}, {3})
    with pytest.raises(needlekit.InputError):
        needlekit.analyse(simulate(grid_points(4, 4, 6.0)), needlekit.ProbingSettings(model="2d"))
    assert blas_threads() == {3}


def test_calls_that_overlap_in_two_threads_put_the_callers_number_back():
    has_begun, may_end = threading.Event(), threading.Event()
    other = threading.Thread(target=one_blas_thread(lambda: (has_begun.set(), may_end.wait(60))))
    with one_blas_thread:
        other.start()
        has_begun.wait(60)
    while_the_other_runs = blas_threads()
    may_end.set()
    other.join()
    assert (while_the_other_runs, blas_threads()) == ({1}, {3})


def test_every_public_function_that_computes_limits_blas():
    def is_limited(function):
        return (
            hasattr(function, "__wrapped__") and inspect.getclosurevars(function).nonlocals["self"] is one_blas_thread
        )

    names = (name for name in needlekit.__all__ if not name.startswith(("read_", "write_", "load_")))
    functions = filter(inspect.isfunction, (getattr(needlekit, name) for name in names))
    methods = [needlekit.Tracker.update, needlekit.Procedure.do]
    assert [each.__name__ for each in (*functions, *methods) if not is_limited(each)] == []


def test_importing_and_calling_leave_a_new_process_with_the_threads_that_it_would_have_had():
    report = "import os, scipy.linalg, threadpoolctl as t; print([each['num_threads'] for each in t.threadpool_info()])"
    report += "; print([name for name in os.environ if 'BLAS' in name or 'OMP_' in name])"
    call = "import needlekit as n; n.deflect([n.Layer(20, n.Prior('truncated-normal', 10, 2))], samples=50); "
    unset = {name: value for name, value in os.environ.items() if "BLAS" not in name and "OMP_" not in name}
    before, after = (
        subprocess.check_output([sys.executable, "-c", code], env=unset) for code in (report, call + report)
    )
    assert after == before
