import pytest
import yaml

import fleet
from fleet.planning.loading import plan_file


@pytest.fixture(scope="session")
def short_study():
    """The built-in plan with short loads, few types and three clocks."""
    plan = yaml.safe_load(plan_file("dgx-study").read_text(encoding="utf-8")) | {"sample_hz": 10}
    for phase in plan["phases"]:
        phase |= {"duration": "2s", "rest": 0}
        phase.pop("max_duration", None)
        if isinstance(phase.get("sm_clock_mhz"), list):
            phase["sm_clock_mhz"] = ["default", 1140, 1035]
        for key, kept in (("op", ["triad"]), ("dtype", ["fp64"])):
            if isinstance(phase.get(key), list):
                phase[key] = kept
    return plan


@pytest.fixture(scope="session")
def studies(short_study, tmp_path_factory):
    """A DGX-2 and a DGX A100, of which two GPUs in front and two behind take part."""
    return [
        fleet.run(
            short_study,
            out=tmp_path_factory.mktemp(chassis),
            simulate=chassis,
            gpus=gpus,
            ray=False,
            allow_clock_changes=True,
        )
        for chassis, gpus in (("dgx-2", "0-3"), ("dgx-a100", "0,1,4,5"))
    ]
