"""The probes, on a made-up root folder and stand-in tools.

Every sample is constructed. Those marked "figures" carry values that real machines printed, as
reported in public: GB10 in unslothai/unsloth pull 10703 and XuehaiPan/nvitop pull 208, and MIG in
XuehaiPan/nvitop pull 8.
"""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import psutil
import pynvml
import pytest

from anchor_tui.engine.device import load
from anchor_tui.engine.device.load import GpuLoad, host_load
from anchor_tui.engine.device.machine import Machine, Pool
from anchor_tui.engine.device.probe import probe_machine
from anchor_tui.engine.device.probes.host import Host
from tests.support.projects import wait_until
from tests.support.tools import Tools

GIB = 1 << 30
TWO_CARDS = "0, GPU-aa11, RTX 4090, 24564, 23000\n1, GPU-bb22, RTX 3060, 12288, 12000"
SLICES = """GPU 0: A100 (UUID: GPU-aa11)
  MIG 2g.20gb     Device  0: (UUID: MIG-cc33)
  MIG 2g.20gb     Device  1: (UUID: MIG-dd44)"""
SLICE_MEMORY = (  # figures
    '<?xml version="1.0" ?>\n<!DOCTYPE nvidia_smi_log SYSTEM "nvsmi_device_v12.dtd">\n'
    "<nvidia_smi_log><gpu><uuid>GPU-aa11</uuid><mig_devices>"
    + "".join(
        f"<mig_device><index>{index}</index><fb_memory_usage><total>19968 MiB</total>"
        f"<free>{19968 - used} MiB</free></fb_memory_usage></mig_device>"
        for index, used in enumerate([14366, 13])
    )
    + "</mig_devices></gpu></nvidia_smi_log>"
)


class Rig(Tools):
    def write(self, path, text):
        (file := self.folder / path).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"{text}\n")

    def host(self, platform="linux", **options):
        return Host(str(self.folder), platform, **options)

    def probe(self, *arguments, **options):
        return probe_machine(self.host(*arguments, **options))


@pytest.fixture
def rig(tmp_path, monkeypatch):
    for name in ("CUDA", "HIP", "ROCR"):
        monkeypatch.delenv(f"{name}_VISIBLE_DEVICES", raising=False)
    for name in ("WSL_DISTRO_NAME", "WSL_INTEROP", "CUDA_DEVICE_ORDER"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(load, "_nvml", lambda: None)
    rig = Rig(tmp_path / "root", monkeypatch)
    rig.write("proc/meminfo", f"MemTotal:   {32 << 20} kB\nMemAvailable:   {30 << 20} kB")
    return rig


def test_cpu_only(rig):
    rig.write("proc/cpuinfo", "processor\t: 0\nmodel name\t: AMD EPYC")
    assert rig.probe() == Machine("AMD EPYC", "cpu", (Pool("AMD EPYC", 32768, 30720),))


def test_a_parent_cgroup_is_tighter_and_cached_files_are_free(rig):
    rig.write("proc/self/cgroup", "0::/a/b")
    rig.write("sys/fs/cgroup/a/b/memory.max", "max")
    rig.write("sys/fs/cgroup/a/memory.max", 8 * GIB)
    rig.write("sys/fs/cgroup/a/memory.current", 7 * GIB)
    rig.write("sys/fs/cgroup/a/memory.stat", f"anon 1\ninactive_file {4 * GIB}\nactive_file {GIB}")
    machine = rig.probe()
    assert machine.pools == (Pool("CPU", 8192, 6144),) and "cgroup" in machine.notes[0]


@pytest.mark.parametrize(
    ("limit", "expected"), [(4 * GIB, (4096, 3072)), (9223372036854771712, (32768, 30720))]
)
def test_cgroup_v1_mounted_at_its_own_group(rig, limit, expected):
    rig.write("proc/self/cgroup", "5:cpu,cpuacct:/docker/x\n4:memory:/docker/x")
    rig.write("sys/fs/cgroup/memory/memory.limit_in_bytes", limit)
    rig.write("sys/fs/cgroup/memory/memory.usage_in_bytes", GIB)
    assert rig.probe().pools == (Pool("CPU", *expected),)


@pytest.mark.parametrize(
    ("visible", "free"),
    [
        (None, [23000, 12000]),
        ("1", [12000]),
        ("1, 0", [12000, 23000]),
        ("GPU-bb", [12000]),
        ("0,7,1", [23000]),
        ("", [30720]),
        ("-1", [30720]),
    ],
)
def test_visible_nvidia_cards(rig, monkeypatch, visible, free):
    rig.answer("nvidia-smi", {"--query-gpu": TWO_CARDS})
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    machine = rig.probe()
    assert [pool.free_mib for pool in machine.pools] == free
    assert machine.backend == ("cpu" if free == [30720] else "cuda")


@pytest.mark.parametrize("parent", ["81920, 40000", ", ".join(["[Insufficient Permissions]"] * 2)])
def test_one_mig_slice_is_budgeted(rig, monkeypatch, parent):
    answers = {"--query-gpu": f"0, GPU-aa11, A100, {parent}", "-L": SLICES}
    rig.answer("nvidia-smi", {**answers, "-x": SLICE_MEMORY})
    machine = rig.probe()
    assert machine.pools == (Pool("A100 MIG 2g.20gb", 19968, 5602),)
    assert "=MIG-dd44" in machine.notes[0]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "MIG-dd44")
    assert rig.probe().pools[0].free_mib == 19955
    rig.answer("nvidia-smi", answers)
    machine = rig.probe()
    assert 17000 < machine.pools[0].total_mib < 19968 and "assumed" in machine.notes[0]


def test_unified_nvidia_memory_counts_once(rig):  # figures
    rig.write("proc/meminfo", "MemTotal:       127600748 kB\nMemAvailable:   118566368 kB")
    rig.answer("nvidia-smi", {"--query-gpu": "0, GPU-aa11, NVIDIA GB10, [N/A], [N/A]"})
    pool = Pool("NVIDIA GB10", 124610, 115787)
    assert rig.probe() == Machine("NVIDIA GB10", "cuda", (pool,), unified=True)


@pytest.mark.parametrize(
    ("script", "note"),
    [
        ("echo 'Driver/library version mismatch'; exit 18", "version mismatch"),
        ("echo '0, GPU-aa11, RTX 4090, [N/A], [N/A]'", "no figure"),
        ("echo nonsense", "no card"),
    ],
)
def test_a_broken_driver_is_a_note(rig, script, note):
    rig.script("nvidia-smi", script)
    machine = rig.probe()
    assert machine.backend == "cpu" and note in machine.notes[0]


def test_a_hung_tool_is_ended_with_its_children(rig):
    rig.script("nvidia-smi", f"/bin/sleep 60 & echo $! > {rig.folder}/pid; wait")
    assert "no answer in 1 s" in rig.probe(seconds=1).notes[0]
    pid = int((rig.folder / "pid").read_text())

    def is_gone():
        try:
            return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_until(is_gone)


def amd_card(index, total, used, gtt=16000):
    sizes = {"total_vram": total, "used_vram": used, "total_gtt": gtt, "used_gtt": 100}
    return {"gpu": index, "mem_usage": {k: {"value": v, "unit": "MB"} for k, v in sizes.items()}}


@pytest.mark.parametrize("wrap", [lambda cards: cards, lambda cards: {"gpu_data": cards}])
def test_an_integrated_gpu_is_no_second_card(rig, monkeypatch, wrap):
    cards = [amd_card(0, 512, 12), amd_card(1, 24560, 560), {"gpu": 2, "mem_usage": "N/A"}]
    names = [{"gpu": 1, "asic": {"market_name": "RX 7900 XTX"}}]
    rig.answer("amd-smi", {"metric": json.dumps(wrap(cards)), "static": json.dumps(wrap(names))})
    machine = rig.probe()
    assert (machine.backend, machine.pools) == ("rocm", (Pool("RX 7900 XTX", 24560, 24000),))
    monkeypatch.setenv("HIP_VISIBLE_DEVICES", "0")
    machine = rig.probe()
    assert machine.unified and machine.pools == (Pool("AMD GPU", 16512, 16400),)


def test_rocm_smi_after_a_warning(rig):
    card = {"VRAM Total Memory (B)": str(16 * GIB), "VRAM Total Used Memory (B)": str(GIB)}
    listing = json.dumps({"card0": card, "card1": card, "system": {}})
    rig.script("amd-smi", "exit 1")
    rig.answer("rocm-smi", {"vram": f"WARNING: low-power state\n\n{listing}"})
    machine = rig.probe()
    assert machine.name == "2 × AMD GPU" and machine.pools == (Pool("AMD GPU", 16384, 15360),) * 2


def test_amd_without_tools(rig):
    files = {"mem_info_vram_total": 8 * GIB, "mem_info_vram_used": GIB, "gpu_busy_percent": 7}
    for name, value in files.items():
        rig.write(f"sys/class/drm/card1/device/{name}", value)
    assert rig.probe().pools == (Pool("AMD GPU", 8192, 7168),)
    assert host_load(rig.host()).gpus == (GpuLoad("AMD GPU", 7, 1024, 8192),)


@pytest.mark.parametrize(
    ("wired", "metal", "free"), [("0", "", 21845), ("0", 25 * GIB, 25600), ("28000", GIB, 28000)]
)
def test_apples_cap(rig, wired, metal, free):
    rig.answer("sysctl", {"brand_string": "Apple M2 Max", "wired_limit_mb": wired})
    rig.script("osascript", f"echo {metal}")
    machine = rig.probe("darwin")
    assert (machine.backend, machine.unified) == ("metal", True)
    assert machine.pools == (Pool("Apple M2 Max", 32768, free),)
    rig.answer("sysctl", {"brand_string": "Intel(R) Core(TM) i9"})
    assert rig.probe("darwin").backend == "cpu"


def test_wsl_budgets_the_guest_and_names_the_host(rig):
    rig.write("proc/version", "Linux version 5.15.167.4-microsoft-standard-WSL2")
    assert "could not be asked" in rig.probe().notes[0]
    rig.script("powershell.exe", f"printf '{64 * GIB}\\r\\n'")
    machine = rig.probe()
    assert machine.pools[0].total_mib == 32768 and "64.0 GiB" in machine.notes[0]


def test_load_without_nvml(rig):
    rows = "RTX 4090, 0, 900, 24564\nNVIDIA GB10, [N/A], [N/A], [N/A]"
    rig.answer("nvidia-smi", {"utilization.gpu": rows})
    now = host_load(rig.host())
    assert now.gpus == (GpuLoad("RTX 4090", 0, 900, 24564), GpuLoad("NVIDIA GB10"))
    assert (now.memory_used_mib, now.memory_total_mib) == (2048, 32768)


def test_load_with_nvml(rig, monkeypatch):
    def memory(index):
        if index:
            raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)
        return SimpleNamespace(used=GIB, total=2 * GIB)

    monkeypatch.setattr(load, "_nvml", lambda: pynvml)
    for name, answer in {
        "Count": lambda: 2,
        "HandleByIndex": int,
        "Name": "card {}".format,
        "UtilizationRates": lambda _: pynvml.c_nvmlUtilization_t(gpu=40),
        "MemoryInfo": memory,
    }.items():
        monkeypatch.setattr(pynvml, f"nvmlDeviceGet{name}", answer)
    assert host_load(rig.host()).gpus == (GpuLoad("card 0", 40, 1024, 2048), GpuLoad("card 1", 40))


@pytest.mark.skipif(sys.platform != "linux", reason="needs a fine clock")
def test_cpu_use_is_seen_from_a_new_thread(rig):
    with ThreadPoolExecutor(1) as pool:
        reading = pool.submit(host_load, rig.host())
        while not reading.done():
            pass
    assert 0 < reading.result().cpu_percent <= 100
