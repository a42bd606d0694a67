import pytest

from anchor_tui.engine.cluster.coordinator import resources_for
from anchor_tui.engine.cluster.nodes import Node, introduce, judged, why_nowhere
from anchor_tui.engine.config import Settings, load_settings
from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.fleet.quirks import Quirks
from anchor_tui.engine.fleet.registry import Endpoint

HEAD = Node("0", "head", "", {})


def node(**differences):
    return judged(Node("1", "gpu-a", "", {"CPU": 8, "memory": 4e9}), introduce() | differences)


def wants(url):
    return resources_for(Settings(), [Endpoint("desk", "executor", url, "model", Quirks())])


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "[::1]", "0.0.0.0", "127.0.1.1"])
def test_a_loopback_endpoint_keeps_runs_off_other_hosts(host):
    wanted = wants(f"http://{host}:8080/v1")
    said = why_nowhere([HEAD, node(host="another")], wanted)
    assert f"gpu-a cannot reach endpoint desk at {host}:8080" in said
    assert why_nowhere([HEAD, node(host="another"), node()], wanted) == ""


def test_an_endpoint_on_the_network_ties_nothing():
    assert why_nowhere([node(host="another")], wants("http://desk.example.test/v1")) == ""


def test_resources_are_read_as_people_type_them(box):
    box.write(".anchor/tui.yaml", "ray_resources: {num_cpus: 0, GPUs: '0.5', memory: 8, ssd: 1}")
    wanted = resources_for(load_settings(box.project), [])
    assert wanted.resources == {"GPU": 0.5, "memory": 8e9, "ssd": 1}
    said = why_nowhere([node()], wanted._replace(resources={"memory": 8e9}))
    assert "offers 4 GB of memory, and a run asks for 8" in said


@pytest.mark.parametrize("typed", ["{memory: 8GB}", "{gpus: 1.5}", "{cpus: -1}", "4"])
def test_unusable_resources_are_refused(box, typed):
    box.write(".anchor/tui.yaml", f"ray_resources: {typed}")
    with pytest.raises(AnchorError, match=r"ray_resources.* must be"):
        load_settings(box.project)
