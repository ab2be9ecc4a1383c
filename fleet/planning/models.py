"""The pydantic models of a plan file."""

import difflib
from dataclasses import replace
from functools import cache, partial
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, create_model, field_validator, model_validator

from fleet.planning.durations import parse_duration
from fleet.planning.plan import MOST_STEPS, Phase
from fleet.planning.schedules import SCHEDULES
from fleet.planning.sweeps import BALANCE, Budget, Sweep, Values, parse_budget, parse_knob, parse_watts
from fleet.planning.validation import StrictModel, one_of
from fleet.records.criteria import Thresholds
from fleet.records.settings import KNOBS, MEMORY_CLOCK, POWER_LIMIT, SM_CLOCK
from fleet.workers.workloads import clock
from fleet.workers.workloads.catalogue import WORKLOADS, info_of
from fleet.workers.workloads.spec import Choice, Parsed

STEADY = "steady"
DEFAULT_MAX_DURATION_S = 600.0
MOST_PULSES = 20_000
LEAST_SEARCH_S = 4.0  # the warm-up, and 25 readings of a sensor that updates ten times a second


def _duration_or_steady(written: object) -> float | str:
    if difflib.get_close_matches(str(written).lower(), [STEADY]):
        return one_of("duration", [STEADY])(written)
    return parse_duration(written)


def _percent(written: object) -> float:
    text = str(written).strip()
    try:
        number = float(text.removesuffix("%").replace(",", "."))
    except ValueError:
        raise ValueError(f"'{written}' is not a percentage. Write it like 5%.") from None
    if 0 < number < 1 and not text.endswith("%"):
        raise ValueError(f"'{written}' could mean {number:g}% or {100 * number:g}%. Write the % sign.")
    if not 0 < number < 100:
        raise ValueError(f"'{written}' is not between 0% and 100%.")
    return number / 100


def _floor_key(written: object) -> str:
    name, *words = str(written).lower().replace("_", "-").split() or [""]
    workload = WORKLOADS[one_of("workload", WORKLOADS)(name)]
    known = [word for p in workload.parameters if isinstance(p, Choice) for word in p.words]
    if not workload.info.judged and workload.build:
        raise ValueError(f"the rates of {name} judge no GPU, so a floor for it would have no effect.")
    kind = str if workload.info.external else one_of(f"kind of {name}", known)
    return " ".join([name, *(word if "=" in word else kind(word) for word in words)])


Seconds = Annotated[float, BeforeValidator(parse_duration)]
Percent = Annotated[float, BeforeValidator(_percent)]
Positive = Annotated[float, Field(gt=0)]


class ExpectModel(StrictModel):
    gpus: Annotated[int, Field(ge=1)] | None = None
    nvlinks: Annotated[int, Field(ge=0)] | None = None
    rails: Annotated[int, Field(ge=0)] | None = None
    power_limit_w: Positive | None = None
    sm_clock_mhz: Positive | None = None
    floors: dict[str, Positive] = Field(default_factory=dict)

    @field_validator("floors")
    @classmethod
    def _known_workloads(cls, floors: dict[str, float]) -> dict[str, float]:
        return {_floor_key(key): floor for key, floor in floors.items()}


_DEFAULT = Thresholds()


class ThresholdsModel(StrictModel):
    warn: Percent = _DEFAULT.warn
    fail: Percent = _DEFAULT.fail
    host_copy_warn: Percent = _DEFAULT.host_copy_warn
    host_copy_fail: Percent = _DEFAULT.host_copy_fail

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        for warn, fail in ((self.warn, self.fail), (self.host_copy_warn, self.host_copy_fail)):
            if warn > fail:
                raise ValueError(f"it would warn at {warn:.0%}, yet fail at {fail:.0%}. Set both.")
        return self


class ShuffleModel(StrictModel):
    seed: int = 0
    reference_every: Annotated[int, Field(ge=1)] = 8


class PlanModel(StrictModel):
    name: Annotated[str, Field(max_length=200)] | None = None
    description: str = ""
    sample_hz: Annotated[float, Field(ge=1, le=100)] = 10.0
    expect: ExpectModel = ExpectModel()
    thresholds: ThresholdsModel = ThresholdsModel()
    repeat: Annotated[int, Field(ge=1, le=MOST_STEPS)] = 1
    cold: bool = False
    shuffle: ShuffleModel | None = None
    study: Literal["dgx"] | None = None
    phases: Annotated[list[dict[str, Any]], Field(min_length=1)]


class ExpectationsModel(PlanModel):
    """A plan for a command that runs no load, and so needs no phases."""

    phases: list[dict[str, Any]] = Field(default_factory=list)


class PhaseModel(StrictModel):
    """A phase without lists. Each workload has a subclass that adds its parameters."""

    workload: Annotated[str, BeforeValidator(one_of("workload", WORKLOADS))]
    duration: Annotated[float | str, BeforeValidator(_duration_or_steady)]
    schedule: Annotated[str, BeforeValidator(one_of("schedule", SCHEDULES))] = "together"
    rest: Annotated[float, BeforeValidator(lambda written: parse_duration(written, least_s=0))] = 0.0
    max_duration: Seconds = DEFAULT_MAX_DURATION_S
    period: Annotated[float, BeforeValidator(lambda written: parse_duration(written, least_s=0.2))] = 2.0
    sm_clock_mhz: Annotated[Values | str, BeforeValidator(partial(parse_knob, SM_CLOCK))] = ()
    memory_clock_mhz: Annotated[Values | str, BeforeValidator(partial(parse_knob, MEMORY_CLOCK))] = ()
    power_limit_w: Annotated[Values | str, BeforeValidator(partial(parse_knob, POWER_LIMIT))] = ()
    max_pairs: Annotated[int, Field(ge=1)] | None = None
    rounds: Annotated[int, Field(ge=1)] | None = None
    max_slowdown: Annotated[float | None, BeforeValidator(_percent)] = None
    budget_w: Annotated[Budget | None, BeforeValidator(parse_budget)] = None
    max_power_limit_w: Annotated[float, BeforeValidator(parse_watts)] = 0.0

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        steady, given = self.duration == STEADY, self.model_fields_set
        if "max_duration" in given and not steady:
            raise ValueError("max_duration only goes with 'duration: steady'.")
        if "period" in given and self.schedule != "pulse":
            raise ValueError("period only goes with 'schedule: pulse'.")
        if self.max_pairs and info_of(self.workload).participants != "group":
            raise ValueError("max_pairs only goes with a collective, such as allreduce.")
        if self.rounds and info_of(self.workload).participants != "pair":
            raise ValueError("rounds only goes with copies between pairs of GPUs, such as p2p.")
        if steady and self.schedule in ("coded", "pulse"):
            raise ValueError(f"temperatures never settle under '{self.schedule}'. Give a duration.")
        if info_of(self.workload).participants != "gpu" and (steady or self.schedule != "together"):
            raise ValueError(f"{self.workload} runs on several GPUs together, for a set duration.")
        if self.schedule == "pulse" and float(self.duration) / self.period > MOST_PULSES:
            raise ValueError(f"over the limit of {MOST_PULSES:,} pulses. Shorten the phase and use 'repeat'.")
        return self

    @model_validator(mode="after")
    def _suits_a_balance(self) -> Self:
        given, info = self.model_fields_set, info_of(self.workload)
        if self.power_limit_w != BALANCE:
            if stray := sorted(given & {"budget_w", "max_power_limit_w"}):
                raise ValueError(f"{stray[0]} only goes with 'power_limit_w: balance'.")
        elif not self.budget_w:
            raise ValueError("a balance needs budget_w: the node's watts, or a share such as 85%.")
        elif stray := sorted(given & {SM_CLOCK, MEMORY_CLOCK, "max_slowdown"}):
            raise ValueError(f"{stray[0]} does not go with a balance, which changes only power limits.")
        elif info.participants != "gpu" or info.limit not in ("compute", "memory") or info.switches_clock:
            raise ValueError(f"a balance needs each GPU's own rate of work, which {self.workload} lacks.")
        elif self.schedule != "together" or self.duration == STEADY or float(self.duration) < LEAST_SEARCH_S:
            raise ValueError(
                f"a balance runs 'together', for a set duration of {LEAST_SEARCH_S:g} s or more."
            )
        return self

    @model_validator(mode="after")
    def _suits_its_settings(self) -> Self:
        phase = self.phase()
        unbroken = self.schedule not in ("coded", "pulse")
        if phase.info.external and (
            phase.steady or (phase.sweep and (phase.sweep.searched or self.budget_w))
        ):
            raise ValueError(
                "a program ends by itself, so it needs a set duration, and no search or balance."
            )
        if phase.sweep and phase.sweep.searched:
            if phase.info.limit == "none" or phase.info.switches_clock:
                raise ValueError(f"{self.workload} has no energy per unit of work to search. Give values.")
            if phase.duration_s < LEAST_SEARCH_S or not unbroken:
                raise ValueError(
                    f"a search needs {LEAST_SEARCH_S:g} s or more of unbroken load at each setting."
                )
        if phase.info.switches_clock and not (
            unbroken and self.schedule != "ramp" and clock.SHORTEST_S <= phase.duration_s <= clock.LONGEST_S
        ):
            span = f"{clock.SHORTEST_S:g} to {clock.LONGEST_S:g} s"
            raise ValueError(f"{self.workload} runs 'together' or 'staggered', for {span}.")
        return self

    def phase(self) -> Phase:
        values = ((p.name, getattr(self, p.name)) for p in WORKLOADS[self.workload].parameters)
        params = {name: value for name, value in values if value is not None}
        return Phase(
            workload=self.workload,
            params=WORKLOADS[self.workload].complete(params, self.model_fields_set),
            schedule=self.schedule,
            duration_s=self.max_duration if self.duration == STEADY else float(self.duration),
            steady=self.duration == STEADY,
            rest_s=self.rest,
            period_s=self.period,
            max_pairs=self.max_pairs,
            rounds=self.rounds,
            sweep=self._sweep(),
        )

    def _sweep(self) -> Sweep | None:
        if self.budget_w:
            return Sweep(points=({},), budget=replace(self.budget_w, allowed_w=self.max_power_limit_w))
        knobs = {knob: getattr(self, knob) for knob in KNOBS if getattr(self, knob)}
        return Sweep.of(knobs, self.max_slowdown) if knobs or self.max_slowdown else None


@cache
def phase_model(workload: str) -> type[PhaseModel]:
    fields: dict[str, Any] = {}
    for p in WORKLOADS[workload].parameters:
        if isinstance(p, Choice):
            fields[p.name] = Annotated[str, BeforeValidator(one_of(p.name, p.words))], p.words[0]
        elif isinstance(p, Parsed):
            fields[p.name] = Annotated[str | int | None, BeforeValidator(p.parse)], p.default
        else:
            fields[p.name] = int if p.whole else float, Field(None, ge=p.least, le=p.most)
    return create_model(workload, __base__=PhaseModel, **fields)
