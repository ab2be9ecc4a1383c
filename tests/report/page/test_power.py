from dataclasses import replace

import pytest

from fleet.report.page.power import WHOLE_RUN, comparable_power
from tests.report.fleets import NOON, node_info, report_of, row, store

A = node_info("a", 4)


def test_retests_and_loads_that_few_ran_stay_out_of_the_mean(tmp_path):
    first = [row(gpu, power_w=400.0) for gpu in A.gpus]
    # GPU 3 was lost before the second load.
    second = [row(gpu, workload="stream", step="02-stream", power_w=200.0) for gpu in A.gpus[:3]]
    again = row(A.gpus[0], power_w=300.0, attempt=2, start=NOON + 60)
    alone = row(A.gpus[1], workload="gemm", step="03-gemm", power_w=700.0)
    run = store(tmp_path, [A], [*first, *second, again, alone], telemetry=None)
    power_w, _ = comparable_power(report_of([A], rows=[again, *first[1:], *second, alone]), [run])
    assert power_w == pytest.approx({("a", index): 300 for index in range(3)})


def test_without_loads_it_is_the_mean_of_the_telemetry():
    power_w, note = comparable_power(replace(report_of([A]), results=()), [])
    assert (set(power_w.values()), note) == ({250}, WHOLE_RUN)
