import numpy as np
import pytest

from fleet.records.series import SENSOR_COLUMN, Samples
from fleet.workers.monitor.conditions import Conditions
from tests.workers.tasks import task_of


@pytest.mark.parametrize(
    ("utilization_pct", "used_mib", "used"),
    [
        ([0, 0, 0], [1, 1, 1], False),
        ([0, 3, 0], [1, 1, 1], True),
        ([0, 0, 0], [1, 120, 1], True),  # its kernels were too short for the driver to count
        ([0, 0, 0], [600, 600, 600], True),
        ([0, 0, 0], [np.nan] * 3, None),  # a GB10 tells nothing of its memory
    ],
)
def test_a_gpu_counts_as_unused_only_if_it_stayed_idle_and_empty(utilization_pct, used_mib, used):
    values = np.full((3, len(SENSOR_COLUMN)), np.nan)
    values[:, SENSOR_COLUMN["utilization_pct"]] = utilization_pct
    values[:, SENSOR_COLUMN["memory_used_mib"]] = used_mib
    conditions = Conditions(task_of("command", seconds=4), 0.0)
    conditions.add(Samples(np.array([1.0, 2.0, 3.0]), np.zeros(3, np.int32), values))
    assert conditions.gpu_used is used
