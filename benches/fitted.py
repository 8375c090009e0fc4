"""Times the fit of a million traced kernels of 300 names, over an hour of a 100 ms sensor.

usage: python benches/fitted.py WATTBENCH

The peer is the same regression with SciPy's sparse matrices. It is told the response, and gives no
intervals. Both run in a process of their own. It needs NumPy, pandas and SciPy.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

KERNELS, NAMES = 1_000_000, 300
ORIGIN_NS = 1_790_000_000_000_000_000
IDLE_W, WINDOW_S, DELAY_S, POLLS_PER_UPDATE = 60.0, 0.1, 0.03, 5


def write() -> None:
    random = np.random.default_rng(1)
    usual_s, watts = random.uniform(1e-3, 6e-3, NAMES), random.uniform(120, 380, NAMES)
    names = random.integers(NAMES, size=KERNELS)
    lengths_s = usual_s[names] * random.uniform(0.9, 1.1, KERNELS)
    ends_s = 3 + np.cumsum(lengths_s + 1e-4)
    edges_s = np.column_stack([ends_s - lengths_s, ends_s])
    starts_ns, ends_ns = ORIGIN_NS + (1e9 * edges_s.T).astype("int64")
    labels = np.char.add("k", names.astype(str))
    events = {"kind": "traced", "name": labels, "start_ns": starts_ns, "end_ns": ends_ns}
    pd.DataFrame(events).to_csv("events.csv", index=False)
    above_j = np.cumsum(np.column_stack([0 * lengths_s, (watts[names] - IDLE_W) * lengths_s]))
    times_s = np.arange(1, ends_s[-1] + 3, WINDOW_S)
    later_j, earlier_j = (
        np.interp(times_s - DELAY_S - back_s, edges_s.ravel(), above_j) for back_s in (0, WINDOW_S)
    )
    read_w = IDLE_W + (later_j - earlier_j) / WINDOW_S + random.normal(0, 1, len(times_s))
    polls_s = 1 + np.arange(POLLS_PER_UPDATE * len(times_s)) * WINDOW_S / POLLS_PER_UPDATE
    log = {
        "t_ns": ORIGIN_NS + (1e9 * polls_s).astype("int64"),
        "power.draw.instant [W]": np.repeat(read_w.round(2), POLLS_PER_UPDATE),
    }
    pd.DataFrame(log).to_csv("log.csv", index=False)
    print(json.dumps({f"k{name}": joules for name, joules in enumerate(usual_s * watts)}))


def peer() -> None:
    events, log = pd.read_csv("events.csv"), pd.read_csv("log.csv").iloc[::POLLS_PER_UPDATE]
    columns, names = pd.factorize(events["name"])
    first_ns = log["t_ns"].iloc[0]
    starts, ends = (
        ((events[it] - first_ns).to_numpy() / 1e9 + DELAY_S) / WINDOW_S + 1
        for it in ("start_ns", "end_ns")
    )
    rows, shape = starts.astype(int), (len(log), len(names))
    first = np.minimum(ends, rows + 1) - starts
    shares = sparse.coo_array((first, (rows, columns)), shape)
    shares += sparse.coo_array((ends - starts - first, (rows + 1, columns)), shape)
    design = sparse.hstack([shares, np.ones((len(log), 1))]).tocsr()
    levels_w = np.linalg.solve((design.T @ design).toarray(), design.T @ log.iloc[:, 1].to_numpy())
    lengths_s = WINDOW_S * np.bincount(columns, ends - starts) / np.bincount(columns)
    print(json.dumps(dict(zip(names, (levels_w[:-1] + levels_w[-1]) * lengths_s))))


def timed(*command: str) -> tuple[str, float, float]:
    """Its output, seconds and peak megabytes."""
    start_s = time.monotonic()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
        output = "".join(child.stdout or [])
        peak_kb = os.wait4(child.pid, 0)[2].ru_maxrss
    return output, time.monotonic() - start_s, peak_kb / 1000


def main() -> None:
    program, script = str(Path(sys.argv[1]).resolve()), str(Path(__file__).resolve())
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        truth_j = json.loads(timed(sys.executable, script, "--write")[0])
        timed(program, "import", "log.csv", "--events", "events.csv", "--accuracy=0", "--out=run")
        output, seconds, megabytes = timed(program, "--json", "analyze", "run")
        kernels = json.loads(output)["kernels"]
        covered = sum(abs(it["energy_j"] - truth_j[it["name"]]) <= it["u95_j"] for it in kernels)
        own = ({it["name"]: it["energy_j"] for it in kernels}, seconds, megabytes)
        output, seconds, megabytes = timed(sys.executable, script, "--peer")
    results = {"wattbench": own, "SciPy": (json.loads(output), seconds, megabytes)}
    for tool, (found_j, seconds, megabytes) in results.items():
        rms = np.sqrt(np.mean([(found_j[name] / it - 1) ** 2 for name, it in truth_j.items()]))
        print(f"{tool}: {seconds:.1f} s, {megabytes:.0f} MB, {rms:.2%} rms")
    print(f"u95 covers {covered} of {len(kernels)}")


if __name__ == "__main__":
    {"--write": write, "--peer": peer}.get(sys.argv[1], main)()
