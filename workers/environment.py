"""Keeps the user's environment recoverable, so that the site's own program gets none of our settings."""

import json
import re
from collections.abc import Mapping

# As JSON, the value that each variable had before we set it, or null if it had none.
ORIGINALS = "FLEET_ORIGINAL_VARIABLES"

# Ray's and our own variables, among them the tokens.
_OURS = re.compile(r"_?RAY_|FLEET_|SPT_NOENV$")

# From these, Lightning, JAX and MPI take themselves for one rank of our Slurm step, and wait for others.
_RANKS = re.compile(
    r"PMIX?_|SLURM_(NTASKS|NPROCS|PROCID|LOCALID|NODEID|GTIDS|TASKS_PER_NODE|NNODES|STEP)",
)


def with_originals(changes: Mapping[str, str], environment: Mapping[str, str]) -> dict[str, str]:
    """Return these changes to `environment`, with the variable from which `users_environment` undoes them."""
    before = {name: environment.get(name) for name in changes if not _OURS.match(name)}
    return {**changes, ORIGINALS: json.dumps(before | _originals(environment))}


def users_environment(environment: Mapping[str, str]) -> dict[str, str]:
    """Return the environment as the user had it on this node, for a program that runs by itself."""
    restored = {**environment, **_originals(environment)}
    if (restored.get("PYTHONBREAKPOINT") or "").startswith("ray."):
        del restored["PYTHONBREAKPOINT"]
    return {
        name: value
        for name, value in restored.items()
        if value is not None and not (_OURS.match(name) or _RANKS.match(name))
    }


def _originals(environment: Mapping[str, str]) -> dict[str, str | None]:
    return dict(json.loads(environment.get(ORIGINALS, "{}")))
