import pytest
import yaml

import fleet
from fleet.planning.allowed_settings import allowed_plan, locks_clocks
from fleet.planning.loading import load_plan
from fleet.records.errors import UsageError

SWEPT = {"workload": "fma", "duration": "1s", "sm_clock_mhz": ["default", 1005]}
PLAIN = {"workload": "stream", "duration": "1s"}


def test_the_message_names_a_way_that_works_and_a_resume_adds_the_rest(cli, tmp_path):
    (plan := tmp_path / "plan.yaml").write_text(yaml.safe_dump({"phases": [SWEPT, PLAIN]}))
    out = tmp_path / "run"
    command = ("run", str(plan), "--simulate", "dgx-a100", "--gpus", "0", "--no-ray", "--out", str(out))
    refused = cli(*command)
    assert refused.returncode == 2 and "add --skip-clock-changes" in refused.stderr and not out.exists()
    rest = cli(*command, "--skip-clock-changes")
    assert rest.returncode == 0 and "clock lock" not in rest.stderr
    assert [row.step for row in fleet.load_run(out).measurements] == ["02-stream-triad"]

    resumed = cli("run", "--resume", str(out), "--no-ray", "--allow-clock-changes")
    assert resumed.returncode == 0 and resumed.stderr.index("cannot be read") < resumed.stderr.index("step ")
    steps = [row.step for row in fleet.load_run(out).measurements]
    assert steps == ["02-stream-triad", "01-fma-fp32-at-1", "01-fma-fp32-at-2"]


def test_nothing_is_offered_if_no_load_would_be_left():
    plan = load_plan({"phases": [{"workload": "idle", "duration": "1s"}, SWEPT]})
    with pytest.raises(UsageError, match="--allow-clock-changes") as refusal:
        allowed_plan(plan, allow=False, skip=False)
    assert "--skip" not in str(refusal.value)
    with pytest.raises(UsageError, match="none is left"):
        allowed_plan(plan, allow=False, skip=True)
    with pytest.raises(UsageError, match="exclude each other"):
        allowed_plan(plan, allow=True, skip=True)


@pytest.mark.parametrize(
    ("setting", "locks"),
    [
        ({"sm_clock_mhz": "search"}, True),
        ({"sm_clock_mhz": "default"}, False),
        ({"power_limit_w": 300}, False),
    ],
)
def test_only_a_plan_that_locks_clocks_warns_of_the_sites_locks(setting, locks):
    assert locks_clocks(load_plan({"phases": [PLAIN | {"duration": "5s"} | setting]})) == locks
