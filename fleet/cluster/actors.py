"""The monitor and the load worker as Ray actors. Everything here runs on a node."""

import os
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from importlib.abc import MetaPathFinder
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

import fleet
from fleet.cluster.addresses import interface_of
from fleet.cluster.ray_node import USERS_HOME
from fleet.records.errors import UsageError
from fleet.records.inventory import GpuInfo, NodeInfo
from fleet.records.simulation import Simulation
from fleet.records.steps import StartSignal, Task
from fleet.workers.environment import with_originals
from fleet.workers.nccl_settings import interface_settings, site_settings

if TYPE_CHECKING:
    from fleet.records.exchange import Order, Reply
    from fleet.workers.backend import Executor, Sensors
    from fleet.workers.messages import Message

_POLL_S = 0.25  # how often a simulated load asks its node for finished work
_FROZEN_S = 4.0  # a worker answers a renewal at once, whatever its load does


def on_node(actor_class: Any, node_id: str, gpus: int = 0) -> Any:
    strategy = NodeAffinitySchedulingStrategy(node_id, soft=False)
    return actor_class.options(num_cpus=0, num_gpus=gpus, scheduling_strategy=strategy)


def actor_exception(error: BaseException) -> str | None:
    """Return the actor's exception that caused this error of Ray, or None if its process just died."""
    return str(error).strip().splitlines()[-1] if ' File "' in str(error) else None


class _NoPandas(MetaPathFinder):
    def find_spec(self, name: str, *_: object, **__: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("a worker does not load pandas", name=name)


def prepare_process() -> None:
    """Prepare an actor's process: keep pandas out of it, and give it the user's HOME back."""
    # Arrow imports pandas on first use, which costs 60 MB and half a second. It tries only once, so the
    # import is blocked only for that moment. Other packages, such as PyTorch, may look for pandas later.
    sys.meta_path.insert(0, blocker := _NoPandas())
    pa.array([])
    sys.meta_path.remove(blocker)
    if USERS_HOME in os.environ:
        os.environ["HOME"] = os.environ[USERS_HOME]


def _serve(loop: Callable[[], None]) -> None:
    """Run the loop in a thread, and exit when it ends, so that a broken actor stops answering."""

    def run() -> None:
        try:
            loop()
        except BaseException as error:
            sys.excepthook(type(error), error, error.__traceback__)
        os._exit(1)

    threading.Thread(target=run, daemon=True).start()


class _RemoteWorker:
    """A worker's actor, as its monitor calls it. No call waits."""

    def __init__(self, actor: Any) -> None:
        self._actor = actor
        self._renewal: Future[str | None] | None = None
        self._renewed_at = 0.0
        self._warning: str | None = None
        self._answered = False
        self._death: str | None = None

    def prepare(self, task: Task) -> None:
        self._actor.call.remote("prepare", task)

    def connect(self, rendezvous_id: bytes) -> None:
        self._actor.call.remote("connect", rendezvous_id)

    def start(self, start_signal: StartSignal) -> None:
        self._actor.call.remote("start", start_signal)

    def stop(self) -> None:
        self._actor.call.remote("stop")

    def renew(self, lease_end: float) -> None:
        if not self.death() and self._renewal is None:
            self._renewal = self._actor.call.remote("renew", lease_end).future()
            self._renewed_at = time.monotonic()

    def started(self) -> bool:
        return self._answered

    def death(self) -> str | None:
        if self._renewal and self._renewal.done():
            error = self._renewal.exception()
            self._warning, self._renewal = None if error else self._renewal.result(), None
            self._answered |= error is None
            if isinstance(error, ray.exceptions.ActorDiedError | ray.exceptions.ActorUnschedulableError):
                self._death = actor_exception(error) or "the worker's process died"
        return self._death

    def frozen(self) -> bool:
        return self._renewal is not None and time.monotonic() - self._renewed_at > _FROZEN_S

    def warning(self) -> str | None:
        return self._warning


class MonitorActor:
    def __init__(
        self, version: str, name: str, simulation: Simulation | None, environment: Mapping[str, str]
    ) -> None:
        """`version` is the controller's. It must stay the first argument in every release."""
        if version != fleet.__version__:
            raise UsageError(f"it has fleet {fleet.__version__}, where the controller has {version}")
        prepare_process()
        sys.setswitchinterval(0.001)  # the sampling threads must run every 10 ms
        from fleet.workers.monitor.monitor import Monitor
        from fleet.workers.monitor.task_state import Deadlines

        self._sensors: Any = _sensors(name, simulation, environment)
        self._monitor = Monitor(self._sensors, Deadlines())
        self._simulation = simulation
        self._worker_class = ray.remote(WorkerActor)
        self._workers: dict[str, Any] = {}
        _serve(self._monitor.serve)

    def info(self) -> NodeInfo:
        return self._monitor.info

    def info_again(self, limit_s: float) -> NodeInfo:
        return self._monitor.info_again(limit_s)

    def start_workers(self, gpus: Mapping[GpuInfo, Sequence[str]], book: bool) -> None:
        """Start workers that die with this actor. With `book`, each books one GPU with Ray."""
        context = ray.get_runtime_context()
        worker = on_node(self._worker_class, context.get_node_id(), gpus=int(book))
        for gpu, peers in gpus.items():
            uuid = gpu.uuid or ""
            self.kill_worker(uuid)
            self._workers[uuid] = worker.remote(gpu, peers, self._simulation, context.current_actor)
            self._monitor.attach({uuid: _RemoteWorker(self._workers[uuid])})

    def kill_worker(self, uuid: str) -> None:
        if uuid in self._workers:
            ray.kill(self._workers.pop(uuid))

    def exchange(self, acknowledged: int, order: "Order | None") -> "Reply":
        return self._monitor.exchange(acknowledged, order)

    def receive(self, task: Task, message: "Message") -> None:
        self._monitor.receive(task, message)

    def power_w(self, index: int) -> float | None:
        return self._monitor.power_w(index)

    def answer(self, question: object) -> object:
        with self._monitor.lock:
            return self._sensors.answer(question)


def _sensors(name: str, simulation: Simulation | None, environment: Mapping[str, str]) -> "Sensors":
    if simulation:
        from fleet.workers.simulator.node import SimulatedNode

        return SimulatedNode(simulation, name)
    import psutil

    from fleet.workers.nvml.sensors import NvmlSensors

    # Ray may rewrite CUDA_VISIBLE_DEVICES for its workers. Their parent, the raylet, has the original.
    raylet = psutil.Process(os.getppid())
    return NvmlSensors(name, {**raylet.environ(), **environment})


class WorkerActor:
    def __init__(
        self, gpu: GpuInfo, peers: Sequence[str], simulation: Simulation | None, monitor: Any
    ) -> None:
        prepare_process()
        sys.setswitchinterval(0.0002)  # the launch loop must not wait for a thread that computes ahead
        from fleet.workers.load_worker import LoadWorker

        self._gpu, self._simulation, self._monitor = gpu, simulation, monitor
        self._visible = ",".join([gpu.uuid or "", *peers])
        self._worker = LoadWorker(self._executor, monitor.receive.remote)
        _serve(self._worker.serve)

    def call(self, method: str, *arguments: object) -> object:
        return getattr(self._worker, method)(*arguments)

    def _executor(self) -> "Executor":
        monitor = self._monitor
        if self._simulation:
            from fleet.workers.simulator.executor import SimulatedExecutor

            def ask(question: object) -> object:
                return ray.get(monitor.answer.remote(question))

            return SimulatedExecutor(self._simulation, self._gpu, ask, lambda: time.sleep(_POLL_S))
        os.environ["CUDA_VISIBLE_DEVICES"] = self._visible
        interface = interface_of(ray.util.get_node_ip_address())  # type: ignore[no-untyped-call]
        os.environ.update(
            with_originals(interface_settings(interface, site_settings(os.environ)), os.environ)
        )
        from fleet.workers.cuda.executor import CudaExecutor

        return CudaExecutor(self._gpu, lambda: ray.get(monitor.power_w.remote(self._gpu.index)))
