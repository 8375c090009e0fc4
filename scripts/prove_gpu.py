#!/usr/bin/env python3
"""Measures the tables of docs/figures.md that need a card, on this machine's first NVIDIA card.

    cargo build --release
    scripts/prove_gpu.py target/release/wattbench proof

It takes about twelve minutes, needs only the driver, and changes no setting of the card. It prints
the table, leaves its captures in the folder, and exits with 1 if a target is missed. It also tries
every suite kernel, and NVRTC and CUPTI where they are installed. Small anonymized datasets that can
become fixtures go into the folder's `fixtures`.
"""

import argparse
import ctypes
import json
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
MARKER_S = 9 * 100e-6
CALL_S = 700e-6
PAUSE_S = 250e-6
PAIRS = 8
STUDENT_95 = 2.365  # for PAIRS - 1 degrees of freedom

DRAIN_WINDOW_S = 3.0
DRAIN_RATES_HZ = (0, 10, 50, 500)
MIN_KEPT_SHARE = 0.9
MAX_FIXTURE_BYTES = 1 << 20

# CUDA's numbers for these attributes of a device.
MEMORY_CLOCK_KHZ = 36
MEMORY_BUS_BITS = 37

CAMPAIGN = f"""
repeats = 10
pause_s = {PAUSE_S}
marker.enabled = true
"""

SUITE = """
repeats = 1
counters = ["gpm", "pm"]
slow_marker.every_s = 20
kernels = [{ kernel = "suite", call_s = 0.6, double_loops = false }]
"""

LONG_DRAM_CALL = """
repeats = 1
kernels = [{ kernel = "dram-read", call_s = 5.0, double_loops = false }]
"""

SMALL_RUN = """
repeats = 2
kernels = [{ kernel = "fp32-fma", call_s = 0.6 }]
"""

SPIN = b"""
.version 7.0
.target sm_50
.address_size 64
.visible .entry spin(.param .u32 loops, .param .u64 out) {
    .reg .pred more; .reg .u32 left; .reg .u64 address; .reg .f32 x;
    ld.param.u32 left, [loops];
    ld.param.u64 address, [out];
    mov.f32 x, 0.5;
again:
    fma.rn.f32 x, x, x, -1.9;
    sub.u32 left, left, 1;
    setp.ne.u32 more, left, 0;
    @more bra again;
    st.f32 [address], x;
    ret;
}
"""

STEPS = [
    "own_code",
    "drain",
    "pm_sampling",
    "dram",
    "fixtures",
    "campaign",
    "slow_markers",
    "monitoring",
    "sensor",
]

Json = dict[str, Any]


@dataclass
class Row:
    what: str
    target: str
    measured: str
    is_met: bool


def library(file: str) -> Callable[..., None]:
    """Calls a function of CUDA's or NVML's, which give 0 for success."""
    try:
        loaded = ctypes.CDLL(file)
    except OSError as error:
        raise RuntimeError(str(error)) from error

    def call(name: str, *arguments: object) -> None:
        if code := loaded[name](*arguments):
            raise RuntimeError(f"{name} failed with error {code}")

    return call


def peak_bytes_per_s() -> float:
    """The memory transfers twice in each cycle."""
    call, kilohertz, bits = library("libcuda.so.1"), ctypes.c_int(), ctypes.c_int()
    call("cuInit", 0)
    call("cuDeviceGetAttribute", ctypes.byref(kilohertz), MEMORY_CLOCK_KHZ, 0)
    call("cuDeviceGetAttribute", ctypes.byref(bits), MEMORY_BUS_BITS, 0)
    return 2e3 * kilohertz.value * bits.value / 8


def counter_over_power(nvml_index: int, rate_hz: int) -> float:
    """The counter's energy as a share of the integrated power, while the counter is read at this
    rate. It uses none of Wattbench's code, so that it can judge Wattbench's own finding."""
    call, card = library("libnvidia-ml.so.1"), ctypes.c_void_p()
    call("nvmlInit_v2")
    call("nvmlDeviceGetHandleByIndex_v2", nvml_index, ctypes.byref(card))
    millijoules, milliwatts = ctypes.c_ulonglong(), ctypes.c_uint()

    def joules() -> float:
        call("nvmlDeviceGetTotalEnergyConsumption", card, ctypes.byref(millijoules))
        return millijoules.value / 1e3

    start_j, start_s, reads = joules(), time.monotonic(), 0
    powers_w: list[float] = []
    while (spent_s := time.monotonic() - start_s) < DRAIN_WINDOW_S:
        if reads < spent_s * rate_hz:
            reads += 1
            joules()
        if len(powers_w) < spent_s * 10:
            call("nvmlDeviceGetPowerUsage", card, ctypes.byref(milliwatts))
            powers_w.append(milliwatts.value / 1e3)
        time.sleep(0.001)
    return (joules() - start_j) / (statistics.fmean(powers_w) * spent_s)


def workload(launches: int) -> None:
    """Prints the time of a fixed amount of work, in which the host waits for the card often."""
    call = library("libcuda.so.1")
    context, module, spin, out = (ctypes.c_void_p() for _ in range(4))
    call("cuInit", 0)
    call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
    call("cuCtxSetCurrent", context)
    call("cuModuleLoadDataEx", ctypes.byref(module), SPIN, 0, None, None)
    call("cuModuleGetFunction", ctypes.byref(spin), module, b"spin")
    call("cuMemAlloc_v2", ctypes.byref(out), ctypes.c_size_t(4))
    loops = ctypes.c_uint32(5000)
    arguments = (ctypes.c_void_p * 2)(ctypes.addressof(loops), ctypes.addressof(out))

    def timed(count: int) -> float:
        start_s = time.perf_counter()
        for launch in range(count):
            call("cuLaunchKernel", spin, 1024, 1, 1, 256, 1, 1, 0, None, arguments, None)
            if launch % 10 == 9 or launch == count - 1:
                call("cuCtxSynchronize")
        return time.perf_counter() - start_s

    timed(launches // 4)
    print(f"seconds {timed(launches)}", file=sys.stderr)


class Proof:
    def __init__(self, program: Path, folder: Path) -> None:
        self.program = program.resolve()
        self.folder = folder

    def run(self, *words: str) -> tuple[Json, str]:
        """A command's result, and its standard error."""
        command = [str(self.program), "--json", *words]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            raise RuntimeError(" ".join(done.stderr.split()[-60:]))
        result: Json = json.loads(done.stdout)
        return result, done.stderr

    def plan(self, name: str, plan: Path) -> Json:
        result, _ = self.run(
            "run", str(plan), "--bench=local", f"--out={name}.wattbench", "--force"
        )
        (self.folder / f"{name}.json").write_text(json.dumps(result))
        return result

    def written(self, name: str, text: str) -> Json:
        (self.folder / f"{name}.toml").write_text(text)
        return self.plan(name, Path(f"{name}.toml"))

    def campaign(self) -> list[Row]:
        paper = (ROOT / "src/bench/templates/paper-plan.toml").read_text()
        # With no instrument, a call would last a second by default.
        kernels = paper[paper.index("[[kernels]]") :].replace("]]", f"]]\ncall_s = {CALL_S}")
        analysis = self.written("campaign", CAMPAIGN + kernels)
        calls = analysis["regions"]
        span_s = calls[-1]["start_s"] + calls[-1]["duration_s"] - calls[0]["start_s"]
        span_s += 2 * (PAUSE_S + MARKER_S)
        lengths_ms = [1e3 * call["duration_s"] for call in calls]
        lengths = f"{len(calls)} calls of {min(lengths_ms):.2f} to {max(lengths_ms):.2f} ms"
        late_us = [1e6 * late_s for late_s in analysis["markers"]["edge_errors_s"]]
        usual = f"median {statistics.median(late_us):.2f} µs of {len(late_us)} markers"
        return [
            Row("The paper's campaign", "≤ 8 s", f"{span_s:.2f} s; {lengths}", span_s <= 8),
            Row("Chip edges", "≤ 5 µs", f"worst {max(late_us):.2f} µs; {usual}", max(late_us) <= 5),
        ]

    def slow_markers(self) -> list[Row]:
        analysis = self.written("suite", SUITE)
        found, expected = (analysis["markers"][key] for key in ("found", "expected"))
        seen = f"{found} of {expected}, among {len(analysis['kernels'])} checked kernels"
        return [Row("Slow markers in NVML's trace", "all", seen, found == expected)]

    @staticmethod
    def work(launches: int) -> list[str]:
        return [sys.executable, str(Path(__file__).resolve()), "--workload", str(launches)]

    @staticmethod
    def seconds(printed: str) -> float:
        return float(printed.split("seconds ")[1].split()[0])

    def alone(self, launches: int) -> float:
        done = subprocess.run(self.work(launches), capture_output=True, text=True, check=False)
        if done.returncode != 0:
            raise RuntimeError(done.stderr.strip())
        return self.seconds(done.stderr)

    def launches_for(self, seconds: float) -> int:
        return round(200 * seconds / self.alone(200))

    def monitored(self, name: str, launches: int, *options: str) -> Json:
        words = [*options, "--pad=0.5", f"--out={name}.wattbench", "--force", "--"]
        return self.run("monitor", *words, *self.work(launches))[0]

    @contextmanager
    def under_load(self, seconds: float) -> Iterator[None]:
        with subprocess.Popen(self.work(self.launches_for(seconds + 30))) as load:
            try:
                time.sleep(5)
                yield
            finally:
                load.kill()

    def drain(self) -> list[Row]:
        summary = self.monitored("drain", self.launches_for(2))
        counter = next(it for it in summary["channels"] if it["name"].endswith(".energy:energy"))
        cards = summary["target"]["cards"]
        index = next(it["nvml_index"] for it in cards if it["uuid"] == counter["device"])
        with self.under_load(DRAIN_WINDOW_S * len(DRAIN_RATES_HZ)):
            quiet, *polled = (counter_over_power(index, rate_hz) for rate_hz in DRAIN_RATES_HZ)
        kept = ", ".join(
            f"{it / quiet:.0%} at {hz} Hz" for it, hz in zip(polled, DRAIN_RATES_HZ[1:])
        )
        drains = polled[-1] / quiet < MIN_KEPT_SHARE
        was_found = "drains" in (counter["missing"] or "")
        verdict = f"keeps {kept}; monitor finds {'a' if was_found else 'no'} drain"
        return [
            Row("The counter under polling", "monitor agrees", verdict, drains == was_found),
            Row("Quiet counter over power", "95 to 105%", f"{quiet:.1%}", abs(quiet - 1) <= 0.05),
        ]

    def pm_sampling(self) -> list[Row]:
        def state(*options: str) -> tuple[float, float]:
            summary = self.monitored("pm", launches, *options)
            values = {it["name"].split(".", 1)[-1]: it["value"] for it in summary["counters"]}
            if options and not any(name.startswith("pm:") for name in values):
                raise RuntimeError("; ".join(summary["warnings"]))
            return summary["totals"][0]["power_w"], values["state:clocks.sm"] / 1e6

        launches = self.launches_for(4)
        # The sampled run lies between the others, so that the card's warming favours neither.
        before, sampled, after = state(), state("--counters=pm"), state()
        free_w, free_mhz = (statistics.fmean(pair) for pair in zip(before, after))
        seen = (
            f"{sampled[0]:.1f} W at {sampled[1]:.0f} MHz; {free_w:.1f} W at {free_mhz:.0f} without"
        )
        return [Row("Power with PM sampling", "measured", seen, True)]

    def dram(self) -> list[Row]:
        kernel = self.written("dram", LONG_DRAM_CALL)["kernels"][0]
        rate, peak = kernel["per_byte"]["count"] / kernel["duration_s"], peak_bytes_per_s()
        seen = f"{rate / 1e9:.0f} GB/s, {rate / peak:.0%} of the peak"
        return [Row("dram-read over 5 s", "≤ the peak", seen, rate <= peak)]

    def sensor(self) -> list[Row]:
        summary = self.monitored("answers", self.launches_for(2), "--counters=gpm")
        answers = [it["name"] for it in summary["channels"] if it["energy_j"]]
        answers += [it["name"] for it in summary["counters"] if it["name"].endswith(".gpm:sm")]
        rows = [Row("Readings that answer", "a power", ", ".join(answers), bool(answers))]
        words = ["--bench=local", "--out=sensor.toml", "--dwell=1.5", "--force"]
        found = self.run("sensor", "calibrate", *words)[0]
        times = (
            f"{key} {'not fixed' if found[key] is None else format(found[key], '.4f')}"
            for key in ("update_period_s", "window_s", "delay_s")
        )
        is_found = found["update_period_s"] is not None
        return [*rows, Row("The sensor's timing", "found", ", ".join(times), is_found)]

    def fixtures(self) -> list[Row]:
        self.monitored("small-monitor", self.launches_for(1.5), "--trace")
        self.written("small-run", SMALL_RUN)
        rows = []
        for name in ("small-monitor", "small-run"):
            out = Path("fixtures") / name
            words = ["--anonymize", f"--out={out}", "--force"]
            size = self.run("export", f"{name}.wattbench", *words)[0]["bytes"]
            if size > MAX_FIXTURE_BYTES:
                shutil.rmtree(self.folder / out)
            rows.append(Row(str(out), "≤ 1 MiB", f"{size} bytes", size <= MAX_FIXTURE_BYTES))
        return rows

    def monitoring(self) -> list[Row]:
        launches = self.launches_for(4)
        options = ["--counters=all", "--pad=0.5", "--out=monitor.wattbench", "--force", "--"]
        percents = []
        for pair in range(PAIRS):
            # The order alternates, so that the card's warming favours neither.
            before_s = self.alone(launches) if pair % 2 else None
            summary, printed = self.run("monitor", *options, *self.work(launches))
            percents.append(100 * (self.seconds(printed) / (before_s or self.alone(launches)) - 1))
        mean, u95 = statistics.mean(percents), STUDENT_95 * statistics.stdev(percents) / PAIRS**0.5
        read = [it["name"] for it in summary["counters"] if it["value"] is not None]
        streams = ", ".join(sorted({name.split(":")[0] for name in read}))
        summary = self.monitored("fast", launches, "--interval=0.0016")
        powers = [it for it in summary["channels"] if it["name"].endswith(":power.draw.instant")]
        poll_hz, fresh_hz = (
            min(it["poll_hz"] or 0 for it in powers),
            max(it["fresh_hz"] or 0 for it in powers),
        )
        return [
            Row(
                "Polling NVML",
                "≥ 500 Hz",
                f"{poll_hz:.0f} Hz; {fresh_hz:.1f} fresh",
                poll_hz >= 500,
            ),
            Row("Slowdown by monitor", "< 1%", f"{mean:.2f} ± {u95:.2f}% with {streams}", mean < 1),
        ]

    def own_code(self) -> list[Row]:
        findings = self.run("doctor")[0]["findings"]
        for it in findings:
            print(it["status"], it["check"], it["finding"], file=sys.stderr)
        works = {it["check"] for it in findings if it["status"] == "ok"}
        rows = []
        if "nvrtc" in works:
            kernels = self.plan("saxpy", ROOT / "examples/saxpy.toml")["kernels"]
            each_j = [kernel["per_launch"]["energy_j"] for kernel in kernels]
            rows.append(Row("A .cu kernel", "runs", f"{each_j} J a launch", all(each_j)))
        if "cupti" in works:
            kernels = self.monitored("trace", 400, "--trace")["kernels"]
            traced = sum(sum(it["pooled"].values()) or it["calls"] for it in kernels)
            rows.append(Row("Traced kernels", "500", str(traced), traced == 500))
        return rows


def attempt(step: Callable[[], list[Row]]) -> list[Row]:
    """One failure does not waste the rest of the card's time."""
    print(f"{step.__name__}…", file=sys.stderr)
    try:
        return step()
    except (RuntimeError, ArithmeticError, LookupError, StopIteration, TypeError) as error:
        # All but the first come of a figure that the card did not give.
        return [Row(step.__name__, "runs", str(error) or repr(error), False)]


def main() -> None:
    if sys.argv[1:2] == ["--workload"]:
        return workload(int(sys.argv[2]))
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("program", type=Path, help="a release build of wattbench")
    parser.add_argument("folder", type=Path, help="for the captures, which replace earlier ones")
    parser.add_argument(
        "--only", nargs="+", choices=STEPS, default=STEPS, metavar="STEP", help=", ".join(STEPS)
    )
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    proof = Proof(arguments.program, arguments.folder)
    rows = [row for step in arguments.only for row in attempt(getattr(proof, step))]
    print("| What | Target | Measured | Met |\n|---|---|---|---|")
    for row in rows:
        print(f"| {row.what} | {row.target} | {row.measured} | {'yes' if row.is_met else 'NO'} |")
    sys.exit(not all(row.is_met for row in rows))


if __name__ == "__main__":
    main()
