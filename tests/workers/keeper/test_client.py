"""A real keeper process on the fake NVML, with the test in the monitor's place."""

import json
import os
import signal
import time
from contextlib import suppress

import psutil
import pytest
import typer

from fleet.cli import restore
from fleet.records.inventory import Choices
from fleet.records.settings import GpuSetting
from fleet.workers.keeper.client import KeeperClient
from fleet.workers.refusals import NotApplicable, Skipped
from tests.cluster.running import until
from tests.fakes.nvml_machine import h100
from tests.workers.keeper.settings import SITE_LIMIT_W, as_found, keepers, settings

FIRST, SECOND = UUIDS = [h100(index)["uuid"] for index in (0, 1)]
ALL = GpuSetting(sm_clock_mhz=1005, memory_clock_mhz=1593, power_limit_w=300)


@pytest.fixture
def client(capped, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", capped.environment["PYTHONPATH"])
    return KeeperClient()


@pytest.fixture
def holding(client, capped):
    for uuid in UUIDS:
        client.apply(uuid, ALL).result(60)
    assert settings(capped) == [(1005, 1593, 300)] * 2
    return client


@pytest.fixture
def killed(holding, capped):
    keepers(capped)[0].kill()
    until(lambda: not keepers(capped))
    return capped


def test_an_inquiry_gives_the_choices_up_to_the_default_limit_and_changes_nothing(client, capped):
    assert client.inquire(FIRST).result(60) == Choices(
        sm_clocks_mhz=tuple(range(345, 1981, 15)), memory_clocks_mhz=(1593, 2619), power_limits_w=(200, 700)
    )
    assert as_found(capped) and capped.state["changes"] == [[0, "limit_w", SITE_LIMIT_W]]


def test_a_limit_goes_back_to_what_it_was_and_a_lock_is_lifted(holding, capped):
    holding.restore(FIRST).result(60)
    assert settings(capped) == [(None, None, SITE_LIMIT_W), (1005, 1593, 300)]
    holding.restore(SECOND).result(60)
    assert as_found(capped)


def test_a_lock_that_was_not_touched_stays(client, capped):
    capped.change(0, sm_lock=1500)
    client.apply(FIRST, GpuSetting(power_limit_w=300)).result(60)
    client.restore(FIRST).result(60)
    assert settings(capped)[0] == (1500, None, SITE_LIMIT_W)


def test_the_keeper_is_detached_and_small(holding, capped):
    (keeper,) = keepers(capped)
    assert os.getpid() not in [parent.pid for parent in keeper.parents()]
    assert os.getsid(keeper.pid) != os.getsid(0)
    mapped = " ".join(region.path for region in keeper.memory_maps())
    assert "python" in mapped and "numpy" not in mapped


def test_a_limit_above_the_default_is_refused_though_the_board_would_take_it(client, capped):
    with pytest.raises(Skipped, match="above the GPU's default"):
        client.apply(FIRST, GpuSetting(sm_clock_mhz=1005, power_limit_w=701)).result(60)
    assert capped.state["changes"] == []


def test_nothing_is_set_without_a_journal(client, capped):
    capped.journals.write_text("not a folder")
    for answer in (client.inquire(FIRST), client.apply(FIRST, ALL)):
        with pytest.raises(Skipped, match="journal cannot be written"):
            answer.result(60)
    assert settings(capped)[0] == (None, None, SITE_LIMIT_W)


def test_a_setting_that_is_refused_half_way_is_undone(client, capped):
    capped.change(0, fixed=["sm_lock"])
    with pytest.raises(NotApplicable, match="SM clock"):
        client.apply(FIRST, ALL).result(60)
    client.restore(FIRST).result(60)
    assert as_found(capped)


def test_a_setting_is_done_only_once_the_clock_has_moved(client, capped):
    capped.change(0, clock_lag_s=0.8)
    client.apply(FIRST, GpuSetting(sm_clock_mhz=1005)).result(60)
    assert time.monotonic() > capped.state["gpus"][0]["set_at"] + 0.8


def test_switches_come_in_order_and_a_restore_cancels_the_rest(holding, capped):
    now = time.monotonic()
    holding.switch(FIRST, [(now + 0.2, 1980), (now + 0.4, 990), (now + 600, 1980)])
    until(lambda: settings(capped)[0][0] == 990)
    assert capped.state["gpus"][0]["set_at"] >= now + 0.4
    holding.restore(FIRST).result(60)
    locks = [value for index, key, value in capped.state["changes"] if (index, key) == (0, "sm_lock")]
    assert locks == [1005, 1980, 990, None]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
def test_a_signal_to_the_keeper_restores(holding, capped, number):
    keepers(capped)[0].send_signal(number)
    until(lambda: not keepers(capped))
    assert as_found(capped)


def test_the_end_of_the_lease_restores(holding, capped, monkeypatch):
    monkeypatch.setattr("fleet.workers.keeper.client.LEASE_S", 0.5)
    holding.renew()
    until(lambda: as_found(capped), 15)


def test_a_stalled_gpu_holds_up_no_other_and_is_restored_when_it_answers(holding, capped):
    capped.change(0, stalled=True)
    keepers(capped)[0].terminate()
    until(lambda: not (capped.journals / f"{SECOND}.json").exists())
    assert settings(capped) == [(1005, 1593, 300), (None, None, SITE_LIMIT_W)]
    capped.change(0, stalled=False)
    until(lambda: as_found(capped))


def test_a_gpu_that_cannot_be_restored_keeps_its_journal(holding, capped):
    capped.change(0, error="GPU_IS_LOST")
    with pytest.raises(Skipped, match="lost"):
        holding.restore(FIRST).result(60)
    assert (capped.journals / f"{FIRST}.json").exists()


def test_a_live_run_is_left_alone_by_another_and_by_restore(holding, capped, cli):
    with pytest.raises(Skipped, match="another run"):
        KeeperClient().apply(FIRST, GpuSetting(power_limit_w=250)).result(60)
    restored = cli("restore", env=capped.environment)
    assert restored.returncode == 3 and "still going" in restored.stdout
    assert settings(capped) == [(1005, 1593, 300)] * 2


def test_a_monitor_that_outlives_its_keeper_starts_another_to_restore(holding, killed):
    until(lambda: all(holding.restore(uuid).exception(60) is None for uuid in UUIDS))
    assert as_found(killed)


def test_the_doctor_sees_a_killed_keepers_journal_and_restore_undoes_it(killed, cli):
    doctor = json.loads(cli("doctor", "--local", "--timeout=60", "--json", env=killed.environment).stdout)
    (finding,) = (f for f in doctor["gpus"][0]["findings"] if f["severity"] != "info")
    assert "SM clock locked" in finding["message"] and "from 600 W" in finding["message"]
    assert "fleet restore" in finding["action"] and doctor["verdict"] == "warn"

    killed.change(root=False)
    refused = cli("restore", env=killed.environment)
    assert refused.returncode == 3 and "only root" in refused.stdout
    killed.change(root=True)
    assert cli("restore", env=killed.environment).returncode == 0 and as_found(killed)
    assert "Nothing to restore" in cli("restore", env=killed.environment).stdout


def test_a_journal_from_before_a_reboot_is_outdated_and_a_damaged_one_lifts_the_locks(killed, cli):
    first, second = (killed.journals / f"{uuid}.json" for uuid in UUIDS)
    first.write_text(json.dumps(json.loads(first.read_text()) | {"boot_id": "another"}))
    second.write_text('{"boot')
    assert cli("restore", env=killed.environment).returncode == 0
    assert settings(killed) == [(1005, 1593, 300), (None, None, 300)] and not any(killed.journals.glob("*"))


def test_a_held_limit_moves_without_going_back_and_never_above_what_was_found(client, capped):
    def move(watts):
        client.apply(FIRST, GpuSetting(power_limit_w=watts, may_raise=False)).result(60)

    move(500)
    move(SITE_LIMIT_W)
    with pytest.raises(Skipped, match="above the 600 W that it was found at"):
        move(601)
    move(450)
    capped.change(0, limit_w=300)
    with pytest.raises(Skipped, match="somebody else has lowered"):
        move(460)
    client.restore(FIRST).result(60)
    assert [watts for _, _, watts in capped.state["changes"]] == [500, 600, 450, 600] and as_found(capped)


def has_ended(process):
    """A process loses its command line before its last thread has closed the journal."""
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE and process.num_threads() == 1
    return True


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_raised_limit_goes_back_before_a_lowered_one(client, capped, number):
    for uuid, watts in zip(UUIDS, (500, 700), strict=True):
        client.apply(uuid, GpuSetting(power_limit_w=watts)).result(60)
    (keeper := keepers(capped)[0]).send_signal(number)
    until(lambda: has_ended(keeper))
    with pytest.raises(typer.Exit):
        restore.command()
    assert capped.state["changes"][2:] == [[1, "limit_w", 600], [0, "limit_w", 600]] and as_found(capped)
