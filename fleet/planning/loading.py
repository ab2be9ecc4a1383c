"""Loads and validates a plan from a built-in name, a file or a mapping."""

import itertools
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from importlib import resources
from pathlib import Path
from random import Random
from typing import Any

from fleet.planning.models import ExpectationsModel, PhaseModel, PlanModel, phase_model
from fleet.planning.plan import MOST_STEPS, Phase, Plan
from fleet.planning.validation import validated
from fleet.planning.yaml_file import KeyPath, YamlFile, read_yaml
from fleet.records.criteria import Expect, Thresholds, floor_fits
from fleet.records.errors import UsageError, suggest
from fleet.records.settings import KNOBS
from fleet.records.steps import describe
from fleet.workers.workloads.catalogue import WORKLOADS
from fleet.workers.workloads.command import with_directory


def built_in_plans() -> dict[str, Path]:
    return {path.stem: path for path in sorted(Path(str(resources.files("fleet") / "plans")).glob("*.yaml"))}


def plan_file(source: str | os.PathLike[str]) -> Path:
    """Return the plan's file. `quick` is always the built-in plan; `./quick` is a file of that name."""
    known = built_in_plans()
    if isinstance(source, str) and source.lower() in known:
        return known[source.lower()]
    path = Path(source)
    if not path.suffix and path.name == str(source) and not os.path.lexists(path):
        raise UsageError(f"'{source}' is neither a built-in plan nor a file. {suggest(source, known)}")
    return path


def load_plan(source: str | os.PathLike[str] | Mapping[str, Any], seed: int | None = None) -> Plan:
    """Return the plan with its lists expanded. If it is shuffled, `seed` replaces its own seed."""
    file = YamlFile("plan", dict(source)) if isinstance(source, Mapping) else read_yaml(plan_file(source))
    model = validated(PlanModel, file.data, file)
    steps = model.repeat * sum(math.prod(map(len, _choices(phase).values())) for phase in model.phases)
    if steps > MOST_STEPS:
        raise file.error(("phases",), f"these expand to more than the limit of {MOST_STEPS:,} steps.")
    phases = [p for n, phase in enumerate(model.phases) for p in _expand(phase, file, ("phases", n))]
    phases = [phase.as_cold() for phase in phases] if model.cold else phases
    for floor in model.expect.floors:
        if problem := _floor_problem(floor, phases):
            raise file.error(("expect", "floors"), problem)
    name = model.name or Path(file.name).stem
    written, ordered = file.data | {"name": name}, tuple(phases) * model.repeat
    if any(phase.info.external for phase in phases):  # a resume may be started in another directory
        written["phases"] = [with_directory(phase) for phase in model.phases]
    if model.shuffle:
        if not any(phase.info.study == "gemm" for phase in phases):
            raise file.error(("shuffle",), "only phases of tiled-gemm are shuffled, and there is none.")
        written["shuffle"] = model.shuffle.model_dump() | ({} if seed is None else {"seed": seed})
        ordered = tuple(_shuffled(phases, **written["shuffle"], repeat=model.repeat))
    return Plan(
        name=name,
        description=model.description,
        sample_hz=model.sample_hz,
        expect=Expect(**model.expect.model_dump()),
        thresholds=Thresholds(**model.thresholds.model_dump()),
        phases=ordered,
        shuffled=bool(model.shuffle),
        written=written,
    )


def load_criteria(source: str | None) -> tuple[Expect, Thresholds]:
    """Return a plan's `expect` and `thresholds`, or the defaults. The file needs no phases."""
    if source is None:
        return Expect(), Thresholds()
    file = read_yaml(plan_file(source))
    model = validated(ExpectationsModel, file.data, file)
    return Expect(**model.expect.model_dump()), Thresholds(**model.thresholds.model_dump())


def _shuffled(phases: Sequence[Phase], seed: int, reference_every: int, repeat: int) -> Iterator[Phase]:
    """Shuffle each unbroken row of GEMM phases, so that a warming GPU is not taken for a tile's effect.

    The first phase of a row is its reference, which is repeated among the others and at the end.
    """
    draw = Random(seed).random  # the only method whose numbers are the same in every Python version
    for _ in range(repeat):
        for tiled, (first, *others) in itertools.groupby(phases, lambda phase: phase.info.study == "gemm"):
            yield first
            for number, phase in enumerate(sorted(others, key=lambda _: draw()) if tiled else others, 1):
                yield phase
                if tiled and (number % reference_every == 0 or number == len(others)):
                    yield first


def _floor_problem(floor: str, phases: Sequence[Phase]) -> str | None:
    matching = [phase for phase in phases if floor_fits(floor, describe(phase.workload, phase.params))]
    if not matching:
        return f"no phase runs '{floor}', so its floor would match no test."
    if len({(p.params.get("run"), p.params.get("value")) for p in matching if p.info.external}) > 1:
        return f"'{floor}' fits several commands. Give one a name, and write its floor as 'command NAME'."
    batches = {phase.params.get("batch") for phase in matching}
    if len(batches) > 1:
        example = f"{floor} batch={max(filter(None, batches))}"
        return f"'{floor}' runs at several batches, whose rates are far apart. Name one, as in '{example}'."
    return None


def _choices(phase: Mapping[str, Any]) -> dict[str, list[Any]]:
    """Return the values of each key. A list of clocks or power limits is one sweep, and `run` one command."""
    return {
        key: list(value) if isinstance(value, list | tuple) and key not in (*KNOBS, "run") else [value]
        for key, value in phase.items()
    }


def _expand(phase: Mapping[str, Any], file: YamlFile, place: KeyPath) -> Iterator[Phase]:
    """Yield a phase for each combination of the lists' values. The last list changes fastest."""
    choices = _choices(phase)
    for key, values in choices.items():
        if not values:
            raise file.error((*place, key), "the list is empty.")
    for values in map(list, itertools.product(*choices.values())):
        single = dict(zip(choices, values, strict=True))
        workload = str(single.get("workload")).strip().lower()
        if workload in WORKLOADS:
            yield validated(phase_model(workload), single, file, place).phase()
        else:  # this raises; the parameters of an unknown workload are left out of the error
            parameters = {p.name for known in WORKLOADS.values() for p in known.parameters}
            validated(PhaseModel, {k: v for k, v in single.items() if k not in parameters}, file, place)
