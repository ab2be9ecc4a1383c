"""Made-up servers whose heat follows other equations than those of the simulator and the fit."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from fleet.analysis.figures.thermal import node_heat
from fleet.planning.coded import coded_windows
from fleet.records.inventory import GpuInfo, NodeInfo
from fleet.records.steps import Window

STEP_S = 0.1


@dataclass(frozen=True, kw_only=True)
class Server:
    """Half of the GPUs are in front, and each heats the one behind it and, less, the one beside that."""

    gpus: int = 8
    own_k_per_w: float = 0.08
    own_lags: tuple = ((0.35, 0.6), (0.15, 4.0), (0.5, 22.0))  # share and time constant of each part
    behind_k_per_w: float = 0.02
    diagonal_k_per_w: float = 0.008
    air_lags_s: tuple = (18.0, 4.0)  # in a row
    air_delay_s: float = 0.0
    lag_spread: float = 0.08  # between GPUs
    chip_spread: float = 0.025
    hot_slot_factor: float = 1.0  # on the back half's own resistance
    badly_cooled: tuple = ()  # 50% more resistance, all of it in the heat sink
    fans: float = 0.0  # by how much the heat sinks' resistance falls when all GPUs are loaded
    drift_k: float = 4.0
    sensor_noise_k: float = 0.15
    idle_w: float = 80.0
    load_w: float = 400.0

    def coupling(self):
        """[target, source]"""
        half, matrix = self.gpus // 2, np.zeros((self.gpus, self.gpus))
        for front in range(half):
            matrix[half + front, front] = self.behind_k_per_w
            if front + 1 < half:
                matrix[half + front + 1, front] = self.diagonal_k_per_w
        return matrix


SERVERS = {
    "three lags of its own": Server(),
    "one lag": Server(own_lags=((1.0, 12.0),), air_lags_s=(12.0,)),
    "fast, as with water": Server(own_lags=((0.85, 0.4), (0.15, 6.0)), air_lags_s=(5.0,), own_k_per_w=0.04),
    "delayed air": Server(air_lags_s=(8.0, 5.0, 3.0), air_delay_s=2.0),
    "slow heat sinks": Server(own_lags=((0.4, 1.0), (0.6, 35.0)), air_lags_s=(30.0,)),
    "fans that follow the load": Server(fans=0.1),
    "noiseless sensors": Server(sensor_noise_k=0.0),
}


def node_of(gpus, models=("A100",)):
    infos = (GpuInfo(node="n", index=i, model=models[i % len(models)]) for i in range(gpus))
    return NodeInfo(name="n", gpus=tuple(infos))


def heat_of(samples, gpus=8, models=("A100",)):
    return node_heat(node_of(gpus, models), samples)


def matrices(heat):
    """Value, low and high by target and source; NaN where the analysis cannot tell."""
    found = np.full((3, len(heat.gpus), len(heat.gpus)), np.nan)
    for pair in heat.coupling:
        found[:, pair.target, pair.source] = np.array([pair.k_per_w, pair.low, pair.high], dtype=float)
    return found


def coded(gpus):
    return coded_windows(gpus, 16.0)


def together(gpus, load_s=120.0):
    return [[Window(0, load_s)]] * gpus, load_s + 20


def staggered(gpus, load_s=60.0, rest_s=30.0):
    period_s = load_s + rest_s
    return [[Window(i * period_s, i * period_s + load_s)] for i in range(gpus)], gpus * period_s


def jobs(gpus, length_s, seed=0):
    """Each GPU has jobs and pauses of its own, of up to 15 minutes each."""
    edges = np.random.default_rng(seed).uniform(30, 900, (gpus, 2 * int(length_s / 60))).cumsum(axis=1) - 900
    return [[Window(*span) for span in own.reshape(-1, 2).clip(0)] for own in edges], length_s


def lag(series, time_constant_s):
    keep = np.exp(-STEP_S / time_constant_s)
    return series[0] + lfilter([1 - keep], [1, -keep], series - series[0])


def record(server, schedule, seed=0):
    """Telemetry at 10 Hz, and the true matrix with each GPU's own resistance on its diagonal."""
    rng = np.random.default_rng(seed)
    windows, length_s = schedule
    time_s = np.arange(-5, length_s + 1, STEP_S)
    on = np.zeros((len(windows), len(time_s)))
    for row, own in zip(on, windows, strict=True):
        for window in own:
            row[slice(*time_s.searchsorted([window.start_s, window.end_s]))] += 1
    load_w = rng.normal(server.load_w, 0.02 * server.load_w, (server.gpus, 1))
    power_w = server.idle_w + on * (load_w - server.idle_w)
    truth, temp_c = server.coupling(), np.empty_like(power_w)
    fans = 1 - server.fans * (lag(on.mean(axis=0), 8.0) - 0.5)
    room_c = 24 + server.drift_k * _drift(rng, time_s)
    for gpu in range(server.gpus):
        air_k = truth[gpu] @ power_w
        pace = rng.lognormal(0, server.lag_spread)
        for lag_s in server.air_lags_s:
            air_k = lag(air_k, lag_s * pace)
        air_k = np.interp(time_s - server.air_delay_s, time_s, air_k)
        own = server.own_k_per_w * rng.lognormal(0, server.chip_spread)
        own *= server.hot_slot_factor if gpu >= server.gpus // 2 else 1
        *die, (share, sink_s) = server.own_lags
        extra = 0.5 * (gpu in server.badly_cooled)
        own_k = (share + extra) * lag(power_w[gpu] * fans, sink_s * pace * (1 + extra))
        own_k += sum(part * lag(power_w[gpu], lag_s) for part, lag_s in die)
        truth[gpu, gpu] = own * (1 + extra)
        temp_c[gpu] = room_c + rng.normal(0, 0.5) + air_k + own * own_k
    frame = pd.DataFrame(
        {
            "gpu": np.repeat(np.arange(server.gpus), len(time_s)),
            "time": pd.to_datetime(np.tile(time_s + 1.7e9, server.gpus), unit="s", utc=True),
            "power_w": (power_w * rng.normal(1, 0.01, power_w.shape)).ravel(),
            "avg_power_w": (server.idle_w + lfilter(np.full(10, 0.1), 1, power_w - server.idle_w)).ravel(),
            "temp_c": np.rint(temp_c + rng.normal(0, server.sensor_noise_k, temp_c.shape)).ravel(),
        }
    )
    return frame, truth


def _drift(rng, time_s):
    """Two slow waves that span 1 together."""
    waves = sum(
        size * np.sin(2 * np.pi * (time_s / rng.uniform(*period_s) + rng.random()))
        for size, period_s in [(1.0, (400, 1200)), (0.2, (200, 400))]
    )
    return (waves - waves.min()) / np.ptp(waves)


def uncoupled(**changes):
    return replace(Server(behind_k_per_w=0.0, diagonal_k_per_w=0.0), **changes)
