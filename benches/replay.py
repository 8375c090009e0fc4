"""Replays real logs of 50 ms pulses through a mock NVML to Wattbench, Zeus and CodeCarbon.

usage: python benches/replay.py WATTBENCH [FOLDER]

FOLDER is the shared data's `meter-and-sensor`. It needs a C compiler, and pandas, zeus and
codecarbon from PyPI. Keep the machine quiet, since the logs are played in real time.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import pandas as pd
import pynvml

PEERS = Path(__file__).resolve().parent / "peers"

# Time for a tool to start, during which the first reading is held.
LEAD_NS = 20_000_000_000
QUARTER_HOUR_NS = 900_000_000_000


def build(folder: Path) -> Path:
    """Every call that the replay does not model exists, and says that it is not supported."""
    source = (PEERS / "replay_nvml.c").read_text()
    wanted = set(re.findall(r'"(nvml[A-Z]\w+)"', Path(pynvml.__file__).read_text()))
    lacking = sorted(wanted - set(re.findall(r"nvml\w+", source)))
    (folder / "rest.c").write_text("".join(f"int {it}(void) {{ return 3; }}\n" for it in lacking))
    library = folder / "libnvidia-ml.so.1"
    sources = [PEERS / "replay_nvml.c", folder / "rest.c"]
    subprocess.run(["cc", "-O2", "-shared", "-fPIC", "-o", library, *sources], check=True)
    # CodeCarbon looks for this program before it loads NVML.
    (folder / "nvidia-smi").symlink_to("/bin/true")
    return library


def schedule(run: Path, folder: Path) -> None:
    """Writes the log and the pulses at times to come. The logs have no counter, so one is made
    by summing the instant power at each update."""
    events = pd.read_csv(run / "events.csv")
    log = pd.read_csv(run / "nvidia-smi.csv", skipinitialspace=True).dropna()
    times_ns = pd.to_datetime(log["timestamp"]).dt.as_unit("ns").astype("int64")
    first_ns = int(events["start_ns"].iloc[0])
    times_ns -= QUARTER_HOUR_NS * round((int(times_ns.iloc[0]) - first_ns) / QUARTER_HOUR_NS)
    shift_ns = time.time_ns() + LEAD_NS - first_ns
    instant_mw, usage_mw = (1000 * log[f"power.draw{it} [W]"] for it in (".instant", ""))
    updates_ns = times_ns[instant_mw.diff() != 0]
    rises_mj = (instant_mw * updates_ns.diff() / 1e9).fillna(0)
    columns = [times_ns + shift_ns, instant_mw.round(), usage_mw.round(), 1e6 + rises_mj.cumsum()]
    table = pd.concat([column.astype("int64") for column in columns], axis=1)
    table.to_csv(folder / "log.txt", sep=" ", header=False, index=False)
    pulses_ns = events[["start_ns", "end_ns"]] + shift_ns
    (folder / "pulses.json").write_text(json.dumps(pulses_ns.to_numpy().tolist()))


def main() -> None:
    program = str(Path(sys.argv[1]).resolve())
    data = Path(sys.argv[2] if sys.argv[2:] else "../shared/data/meter-and-sensor").resolve()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        variables = {
            "WATTBENCH_NVML": str(build(folder)),
            "LD_LIBRARY_PATH": name,
            "PATH": f"{name}{os.pathsep}{os.environ['PATH']}",
            "REPLAY_LOG": str(folder / "log.txt"),
        }

        def output(*words: object) -> Any:
            command, environment = [str(word) for word in words], os.environ | variables
            return json.loads(subprocess.check_output(command, cwd=folder, env=environment))

        def wattbench(*words: object) -> Any:
            return output(program, "--json", *words)

        def player(tool: str) -> list[object]:
            return [sys.executable, PEERS / "replay_player.py", tool, "pulses.json"]

        print("| Card | Tool | Error of the pulses' sum | Pulses at 0 J |\n|---|---|---|---|")
        for card in ("rtx3090", "a100"):
            run, step, exact = data / f"{card}-square", data / f"{card}-step", ["--accuracy", 0]
            events = ["--events", run / "events.csv"]
            wattbench("import", run / "meter.csv", *events, *exact, "--out", "meter", "--force")
            true_j = wattbench("analyze", "meter")["kernels"][0]["total_energy_j"]
            logs = [step / "meter.csv", step / "nvidia-smi.csv"]
            wattbench("import", *logs, *exact, "--out", "step", "--force")
            pair = ["--sensor", "nvidia-smi:power.draw.instant", "--reference", "meter:power"]
            wattbench("sensor", "characterize", "step", *pair, "--out", f"{card}.toml")
            for tool in ("zeus", "codecarbon"):
                schedule(run, folder)
                energies_j = output(*player(tool))
                error = sum(energies_j) / true_j - 1
                print(f"| {card} | {tool} | {error:+.1%} | {energies_j.count(0)} |")
            schedule(run, folder)
            options = ["--sensors", "nvml", "--pad", 0, "--interval", 0.01, "--out", card]
            raw = wattbench("monitor", *options, "--", *player("wattbench"))
            certified = wattbench("summarize", card, "--certificate", f"{card}.toml")
            for tool, summary in (("wattbench", raw), ("wattbench, certified", certified)):
                total = summary["regions"][0]["totals"][0]
                result = total["missing"] or (
                    f"{total['energy_j'] / true_j - 1:+.1%} ± {total['u95_j'] / true_j:.1%}"
                )
                print(f"| {card} | {tool} | {result} | |")


if __name__ == "__main__":
    main()
