from fleet.workers.environment import users_environment, with_originals

USERS = {
    "HOME": "/home/ann",
    "LD_PRELOAD": "site.so",
    "NCCL_IB_HCA": "mlx5",
    "SLURM_JOB_ID": "7",
    "EMPTY": "",
}


def test_our_settings_are_undone_however_often_they_were_changed():
    environment = dict(USERS)
    environment |= with_originals({"HOME": "/tmp/a", "OMP_NUM_THREADS": "1", "EMPTY": "x"}, environment)
    environment |= with_originals({"HOME": "/tmp/b", "LD_PRELOAD": "bind.so site.so"}, environment)
    assert environment["HOME"] == "/tmp/b"
    assert users_environment(environment) == USERS


def test_no_token_is_kept_or_passed_on():
    environment = USERS | {"RAY_AUTH_TOKEN": "first", "FLEET_PROMETHEUS_TOKEN": "second"}
    changes = with_originals({"RAY_AUTH_TOKEN": "third"}, environment)
    assert "first" not in str(changes)
    assert users_environment(environment | changes) == USERS


def test_a_program_is_no_rank_of_our_slurm_step():
    ranks = {"SLURM_NTASKS": "16", "SLURM_PROCID": "3", "SLURM_STEP_NODELIST": "a[1-4]", "PMIX_RANK": "3"}
    assert users_environment(USERS | ranks) == USERS
