"""The private names of Ray that fleet relies on: they exist as we use them, and only one file uses them.

Before you allow another release of Ray in pyproject.toml, run this file, then `pytest -m 'netns or slurm'`
and `pytest tests/cluster/test_containers.py`. Those show whether the release contacts any new address.

Ray is imported only in other processes, because importing it changes a process for good.
"""

import ast
import json
import re
import subprocess
import sys
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import pytest

import fleet
from fleet.cluster import head, ray_internals, ray_node

RAY = Path(find_spec("ray").origin).parent
INTERNALS = Path(ray_internals.__file__)

# Each private name, with its first parameters as we pass or replace them. None: only the name matters.
NAMES = {
    "ray._raylet:GcsClient": None,
    "ray._raylet:InnerGcsClient.get_all_node_info": ["self"],
    "ray._raylet:InnerGcsClient.internal_kv_get": ["self", "key", "namespace"],
    "ray._raylet:InnerGcsClient.internal_kv_keys": ["self", "prefix", "namespace"],
    "ray._raylet:InnerGcsClient.internal_kv_multi_get": ["self", "keys", "namespace"],
    "ray._raylet:InnerGcsClient.internal_kv_put": ["self", "key", "value", "overwrite", "namespace"],
    "ray._private.node:Node.start_api_server": ["self"],
    "ray._private.node:Node.start_ray_client_server": ["self"],
    "ray._private.ray_constants:PROCESS_TYPE_DASHBOARD": None,
    "ray._private.ray_constants:PROCESS_TYPE_RAYLET": None,
    "ray._private.services:get_node": ["gcs_address", "node_id"],
    "ray._private.services:get_node_ip_address": ["address"],
    "ray._private.services:start_ray_process": ["command", "process_type"],
    "ray._private.state:available_resources_per_node": [],
    "ray._private.utils:get_entrypoint_name": [],
    "ray._private.worker:listen_error_messages": ["worker", "threads_stopped"],
}

# Text that must be in a file of Ray: where it calls what we replace, and the files and options that we name.
TEXTS = [
    ("_private/node.py", "self.start_api_server("),
    ("_private/node.py", "self.start_ray_client_server("),
    ("_private/node.py", "services.get_node_ip_address("),
    ("scripts/scripts.py", "services.get_node_ip_address("),
    ("_private/node.py", "services.get_node("),
    *(("scripts/scripts.py", f"try:\n    from {module} import") for module in ray_internals.OTHER_COMMANDS),
    ("_private/worker.py", "utils.get_entrypoint_name()"),
    ("_private/worker.py", "target=listen_error_messages"),
    ("_private/worker.py", 'kwargs.pop("_temp_dir"'),
    ("_common/utils.py", ray_internals.ADDRESS_FILE),
    ("dashboard/modules/usage_stats/usage_stats_head.py", ray_internals.CLOUD_CONFIG_FILE),
    ("_common/usage/usage_constants.py", 'b"CLUSTER_METADATA"'),
    ("dashboard/dashboard.py", '"--modules-to-load"'),
    ("dashboard/modules/job/job_head.py", "class JobHead("),
    ("dashboard/modules/node/node_head.py", "class NodeHead("),
    ("dashboard/modules/reporter/reporter_head.py", "class ReportHead("),
]

DESCRIBE = """
import inspect, json, pkgutil, sys
found = {}
for name in sys.argv[1:]:
    try:
        found[name] = list(inspect.signature(pkgutil.resolve_name(name)).parameters)
    except (TypeError, ValueError):
        found[name] = []
    except (AttributeError, ImportError):
        pass
print(json.dumps(found))
"""

ASK_A_HEAD = """
import json, psutil
from fleet.cluster import ray_internals
from fleet.cluster.head import import_ray
from fleet.cluster.ray_node import RayNode
with RayNode("secret", name="dgx1", controller_only=True) as started:
    import_ray("secret")
    address = started.wait_until_up(lambda: None)
    gcs = ray_internals.Gcs(address)
    for key, value in (("kept", "x"), ("cleared", "x"), ("cleared", "")):
        gcs.write(b"test", key, value)
    (node,) = gcs.live_nodes()
    ray_internals.init_driver(address, node.folder)
    print(json.dumps({
        "node": [node.name, node.hostname, node.ip, node.is_head, node.labels["fleet-guest"], node.gpus],
        "folders": [node.folder == str(started.folder), node.raylet_socket.startswith(node.folder)],
        "unbooked": ray_internals.unbooked_gpus() == {node.id: 0},
        "table": gcs.read(b"test"),
        "versions": gcs.versions(),
        "programs": sorted(process.name() for process in psutil.Process().children(recursive=True)),
    }), flush=True)
    import ray
    ray.shutdown()
"""


@pytest.fixture(scope="module")
def parameters():
    return json.loads(subprocess.check_output([sys.executable, "-c", DESCRIBE, *NAMES]))


@pytest.mark.parametrize("name", NAMES)
def test_ray_has_the_name_with_the_parameters_that_we_use(name, parameters):
    assert name in parameters, f"This Ray has no {name}. Adapt {INTERNALS.name}."
    if (ours := NAMES[name]) is not None:
        assert parameters[name][: len(ours)] == ours, f"{name} has changed. Adapt {INTERNALS.name}."


@pytest.mark.parametrize(("file", "text"), TEXTS)
def test_ray_still_uses_what_we_replace_or_name(file, text):
    found = text in (RAY / file).read_text()
    assert found, f"ray/{file} no longer has {text}. Adapt {INTERNALS.name}."


def test_the_raylet_has_the_options_that_we_add():
    usage = subprocess.run([RAY / "core/src/ray/raylet/raylet", "--help"], capture_output=True, text=True)
    ours = {option[2:].partition("=")[0] for option in ray_internals._NO_AGENTS}
    assert len(ours) == 6
    assert ours - set(re.findall(r"(?m)^ +-(\w+) \(", usage.stdout)) == set()


def test_ray_reads_every_environment_variable_that_we_set():
    """Ray ignores one that it does not know, so a renamed variable would go unnoticed."""
    settings = ray_node.NO_OUTSIDE_CONTACT | ray_node._SETTINGS | head._CLIENT_SETTINGS
    ours = [name for name in settings if name.startswith("RAY_")]
    files = [RAY / "_raylet.so", *RAY.glob("_private/**/*.py"), *RAY.glob("_common/**/*.py")]
    source = b"".join(file.read_bytes() for file in files)
    assert [name for name in [*ours, "RAY_NO_SUCH_NAME"] if name.encode() not in source] == [
        "RAY_NO_SUCH_NAME"
    ]
    assert len(ours) > 10


@pytest.mark.netns
def test_a_real_head_answers_as_we_expect_and_runs_no_server_or_agent(network, tmp_path):
    answer = network.host("a").start([sys.executable, "-c", ASK_A_HEAD], tmp_path).exits(0).report
    supervisor_and_ray_start = [Path(sys.executable).name] * 2
    assert answer == {
        "node": ["dgx1", "a", "127.0.0.1", True, "1", 0],
        "folders": [True, True],
        "unbooked": True,
        "table": {"kept": "x"},
        "versions": {"Ray": version("ray"), "Python": "{}.{}.{}".format(*sys.version_info)},
        "programs": sorted(["gcs_server", "raylet", "sleep", "sleep", *supervisor_and_ray_start]),
    }


def used_names(source):
    """Return every dotted name in the source, and each keyword of a call as `function.keyword`."""
    names = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            names |= {prefix + alias.name for alias in node.names}
        elif isinstance(node, ast.Attribute):
            names.add(ast.unparse(node))
        elif isinstance(node, ast.Call):
            names |= {f"{ast.unparse(node.func)}.{keyword.arg}" for keyword in node.keywords}
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            names.add(node.value)
    return names


def private_names(source):
    private = re.compile(r"ray\.((\w+\.)*_[a-zA-Z]|experimental|core\.)|unittest")
    return set(filter(private.match, used_names(source)))


@pytest.mark.parametrize(
    "source",
    [
        "import ray._raylet",
        "from ray import _private",
        "from ray._common.utils import env_bool",
        "from ray.experimental import internal_kv",
        "ray.util._thing()",
        "ray.init(_temp_dir='x')",
        "import_module('ray._private.node')",
        "from unittest.mock import patch",
    ],
)
def test_a_private_name_is_noticed_however_it_is_written(source):
    assert private_names(source)
    assert not private_names("import ray.util; ray.init(address='x'); ray.__version__")


def test_no_other_file_has_a_private_name_of_ray_or_a_mock():
    package = Path(fleet.__file__).parent
    files = {*package.rglob("*.py"), *(package / "workers").rglob("*.py")}
    assert {package / "cluster/head.py", package / "workers/load_worker.py"} <= files
    assert [file for file in files if private_names(file.read_text())] == [INTERNALS]
    assert "unittest" not in INTERNALS.read_text()


def test_the_contract_covers_every_private_name_that_is_used():
    source = INTERNALS.read_text()
    replaced = re.findall(r'_replace\(\w+, "(\w+)"', source)
    attributes = re.findall(r"\b(?:_client|services|ray_constants|worker|Node)\.([a-zA-Z]\w+)", source)
    imported = [name.rpartition(".")[2] for name in private_names(source)]
    modules = {"utils", "worker", "services", "ray_constants", "Node", "_temp_dir"}
    assert {*replaced, *attributes, *imported} - modules == {re.split("[.:]", name)[-1] for name in NAMES}
