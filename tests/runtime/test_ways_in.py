"""Runs the commands of docs/clusters.md word for word, on a head, another node and a laptop."""

import json
import re
import shutil
import subprocess
import sys
import sysconfig
import textwrap
import venv
import zipfile
from pathlib import Path

import networkx as nx
import pytest

from tests.runtime.machines import ADDRESSES, network_of, skip_unless_cut_off
from vertexflow.runtime.ray.private import HAS_TOKENS

pytestmark = pytest.mark.slow

ROOT = Path(__file__).resolve().parents[2]
# The page's shell blocks, by the comment in their first line.
COMMANDS = dict(re.findall(r"^```sh\n# (.*?)\n(.*?)^```", (ROOT / "docs/clusters.md").read_text(), re.M | re.S))
BOTH_NODES = [ADDRESSES["head"], ADDRESSES["node"]]

NETWORK = nx.gnm_random_graph(60, 50, seed=3)
PROJECT = {
    "job.py": f"""
        import enum, json
        from os import environ
        import ray
        import vertexflow as vf
        import choices
        {{prelude}}

        class Role(enum.Enum):
            FOLLOWS, LEADS = 1, 2

        class Member(vf.Vertex):
            role: Role = Role.FOLLOWS
            label: int = 0
            saw_secret: bool = False

        class Components(vf.Pregel[Member, int]):
            def compute(self, vertex, messages):
                from choices import pick
                best = pick([vertex.id] if self.superstep == 0 else [vertex.label, *messages])
                if self.superstep == 0 or best != vertex.label:
                    vertex.label = {{label}}
                    vertex.broadcast(best)
                vertex.role = Role.LEADS if best == vertex.id else Role.FOLLOWS
                vertex.saw_secret = "the driver's" in environ.values()
                vertex.vote_to_halt()

        environ["AWS_SECRET_ACCESS_KEY"] = "the driver's"
        choices.LARGEST = True
        with vf.from_edges({list(NETWORK.edges)}, directed=False, {{options}}) as graph:
            rows = graph.run(Components(), compile=False).to_pandas()
            known = dict((node["NodeID"][:8], node["NodeManagerAddress"]) for node in ray.nodes())
            print("REPORT", json.dumps(dict(
                labels=list(rows.label.items()),
                leaders=[id for id, role in rows.role.items() if role is Role.LEADS],
                saw_secret=bool(rows.saw_secret.any()),
                addresses=sorted(known[name.rpartition("/")[2]] for name in graph.layout.node),
                vertexflow=vf.__file__,
            )))
    """,
    "choices.py": """
        LARGEST = False

        def pick(labels):
            return max(labels) if LARGEST else min(labels)
    """,
}


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Vertexflow's wheel, built from a copy of the checkout."""
    skip_unless_cut_off()
    source = tmp_path_factory.mktemp("source")
    for folder in "vertexflow", "vertexflow_networkx", "programs", "partitioners":
        shutil.copytree(ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for file in "pyproject.toml", "README.md", "LICENSE":
        shutil.copy(ROOT / file, source)
    options = "--quiet --no-deps --no-index --no-build-isolation --disable-pip-version-check"
    subprocess.run([sys.executable, "-m", "pip", "wheel", *options.split(), "."], cwd=source, check=True)
    return next(source.glob("vertexflow-*.whl"))


class Installation:
    """A virtual environment with all the packages of this one, from which some can be taken away."""

    def __init__(self, folder, wheel):
        venv.create(folder / "python", symlinks=True)
        self.programs = folder / "python/bin"
        self._packages = Path(sysconfig.get_path("purelib", vars={"base": folder / "python"}))
        zipfile.ZipFile(wheel).extractall(folder / "unpacked")
        ours = [path for path in Path(sysconfig.get_path("purelib")).iterdir() if "vertexflow" not in path.name]
        self.sources = {path.name: path for path in [*ours, *(folder / "unpacked").iterdir()]}
        launcher = self.programs / "ray"
        launcher.write_text(f"#!{self.programs / 'python'}\nfrom ray.scripts.scripts import main\nmain()\n")
        launcher.chmod(0o755)

    def have_all_but(self, *packages):
        """Removes these packages, and puts every other one in place."""
        for name, source in self.sources.items():
            link = self._packages / name
            if name.partition("-")[0] in packages:
                link.unlink(missing_ok=True)
            elif not link.is_symlink():
                link.symlink_to(source)


@pytest.fixture(scope="module")
def installation(tmp_path_factory, wheel):
    installation = Installation(tmp_path_factory.mktemp("installation"), wheel)
    installation.have_all_but()
    return installation


def follow(machine, step, folder="."):
    """Runs a block of the page in a new shell, after the block that is for every shell."""
    return machine.run(COMMANDS["In every shell, on every machine"] + COMMANDS[step], folder)


@pytest.fixture(scope="module")
def cluster(installation):
    """The head and the laptop of a cluster that was started as the page says."""
    with network_of("head", "node", "laptop", programs=installation.programs) as (head, node, laptop):
        for machine in head, node:
            machine.variables |= {"PIP_NO_INDEX": "1", "PIP_DISABLE_PIP_VERSION_CHECK": "1"}
        if HAS_TOKENS:
            follow(head, "On the head, once")
            for machine in node, laptop:
                machine.write({".ray/auth_token": (head.files / ".ray/auth_token").read_text()})
        follow(head, "On the head")
        follow(node, "On each other node")
        yield head, laptop


@pytest.fixture
def head(cluster, installation):
    installation.have_all_but()
    return cluster[0]


@pytest.fixture
def laptop(cluster, installation):
    installation.have_all_but()
    shutil.rmtree(cluster[1].files / "project", ignore_errors=True)
    return cluster[1]


def write_project(machine, prelude="", label="best", options=""):
    """Writes a job that finds components. The arguments are pieces of its code."""
    files = {f"project/{name}": textwrap.dedent(text) for name, text in PROJECT.items()}
    files["project/job.py"] = files["project/job.py"].format(prelude=prelude, label=label, options=options)
    machine.write(files)


def checked_report(printed):
    """Returns what the job has reported, once its components have been compared with those of NetworkX."""
    report = json.loads(re.search(r"^REPORT (.*)", printed, re.M)[1])
    components = [part for part in nx.connected_components(NETWORK) if len(part) > 1]
    assert dict(report["labels"]) == {vertex: max(part) for part in components for vertex in part}
    assert sorted(report["leaders"]) == sorted(map(max, components))
    assert not report["saw_secret"]
    return report


def test_a_script_on_a_node_of_ray_start(head):
    head.write({"example/job.py": (ROOT / "examples/kuberay/job.py").read_text()})
    printed = follow(head, "On any node", "example")
    scores = {name: float(score) for name, score in re.findall(r"^(\w+),(0\.\d+)$", printed, re.M)}
    expected = nx.pagerank(nx.les_miserables_graph(), weight=None, tol=1e-12)
    assert scores == pytest.approx({name: expected[name] for name in sorted(expected, key=expected.get)[-5:]}, rel=1e-3)
    assert len(set(re.findall(r"\S+/[0-9a-f]{8}\b", printed))) == 2, printed


def test_a_job_with_a_working_directory(laptop):
    write_project(laptop)
    assert checked_report(follow(laptop, "Submit a job", "project"))["addresses"] == BOTH_NODES


def test_a_job_that_brings_vertexflow_as_a_wheel(laptop, installation, wheel):
    installation.have_all_but("vertexflow")
    write_project(laptop)
    shutil.copy(wheel, laptop.files / "project")
    report = checked_report(follow(laptop, "Submit a job that installs Vertexflow", "project"))
    assert report["addresses"] == BOTH_NODES and "/runtime_resources/pip/" in report["vertexflow"]


def test_a_job_that_brings_vertexflow_and_a_library_as_folders(laptop, installation):
    installation.have_all_but("vertexflow")
    library = "import threading\nLOCK = threading.Lock()\ndef same(x):\n    with LOCK:\n        return x\n"
    write_project(laptop, prelude="import toolbox", label="toolbox.same(best)")
    laptop.write({"libraries/toolbox/__init__.py": library})
    shutil.copytree(installation.sources["vertexflow"], laptop.files / "libraries/vertexflow")
    report = checked_report(follow(laptop, "Submit a job with folders of packages", "project"))
    assert report["addresses"] == BOTH_NODES and "/py_modules_files/" in report["vertexflow"]


def test_ray_client_with_resources_and_a_lost_worker(laptop):
    refusal = """
with vf.from_edges([(1, 2)], workers=1, resources={"ssd": 1}):
    try:
        vf.from_edges([(1, 2)], workers=2, resources={"ssd": 1})
    except vf.ClusterError as error:
        print(error)
import contextlib, signal, tempfile
with vf.from_edges([(1, 2), (2, 3)], workers=2) as small, tempfile.TemporaryDirectory() as folder:
    small.save(folder)
    survivor = small.layout["pid"][0]
    with contextlib.suppress(vf.ClusterError):  # the node's processes can't be seen from here
        small._handle.cluster.call(1, lambda worker: signal.raise_signal(signal.SIGKILL))
    print("recovered", len(small.edges()), "edges; kept", small.layout["pid"][0] == survivor)
"""
    write_project(laptop, prelude=refusal, options='workers=1, resources={"ssd": 1}')
    printed = follow(laptop, "Through Ray Client", "project")
    assert checked_report(printed)["addresses"] == [ADDRESSES["node"]]
    assert "cannot place 2 workers: the Ray cluster has room for 1 with resources" in printed
    assert "recovered 2 edges; kept True" in printed


def test_under_kuberay_without_autoscaling_no_autoscaler_is_asked():
    script = """
        import ray
        import vertexflow as vf

        try:
            vf.from_edges([(1, 2)], workers=2)
        except vf.ClusterError as error:
            print(error, "after", len(ray.util.placement_group_table()), "requests")
    """
    # KubeRay gives these to the head's pod, whether or not it runs an autoscaler.
    pod = {"RAY_CLOUD_INSTANCE_ID": "head-pod", "RAY_NODE_TYPE_NAME": "head", "RAY_USAGE_STATS_KUBERAY_IN_USE": "1"}
    with network_of("head") as [head]:
        head.write({"job.py": textwrap.dedent(script)})
        head.variables |= pod | {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": "0123456789abcdef"}
        printed = head.run("ray start --head --num-cpus=1 --include-dashboard=false; RAY_ADDRESS=auto python job.py")
    assert "the Ray cluster has room for 1 after 0 requests" in printed
