"""Plays a replay's pulses in real time under one tool, and prints the joules of each.

usage: replay_player.py zeus|codecarbon|wattbench PULSES.json
"""

import json
import os
import sys
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path

Window = tuple[Callable[[str], object], Callable[[str], float]]


def zeus() -> Window:
    from zeus.monitor import ZeusMonitor

    monitor = ZeusMonitor(gpu_indices=[0], cpu_indices=[])
    return (
        lambda name: monitor.begin_window(name, sync_execution=False),
        lambda name: float(monitor.end_window(name, sync_execution=False).total_energy),
    )


def codecarbon() -> Window:
    from codecarbon import OfflineEmissionsTracker

    # The offline tracker does not ask the network where it is.
    tracker = OfflineEmissionsTracker(
        country_iso_code="FIN", save_to_file=False, log_level="error", force_cpu_power=1
    )
    tracker.start_task("warm-up")
    tracker.stop_task("warm-up")
    return tracker.start_task, lambda name: 3.6e6 * float(tracker.stop_task(name).gpu_energy)


def wattbench() -> Window:
    starts_ns: dict[str, int] = {}

    def end(name: str) -> float:
        with open(os.environ["WATTBENCH_REGIONS"], "a") as regions:
            regions.write(f"region {starts_ns[name]} {time.time_ns()} pulse\n")
        return 0.0

    return lambda name: starts_ns.setdefault(name, time.time_ns()), end


def wait_until(time_ns: int) -> None:
    time.sleep(max(0.0, (time_ns - time.time_ns()) / 1e9))


def main() -> None:
    # The tools' imports may print, and the output is the result alone.
    with redirect_stdout(sys.stderr):
        begin, end = {"zeus": zeus, "codecarbon": codecarbon, "wattbench": wattbench}[sys.argv[1]]()
    pulses_ns = json.loads(Path(sys.argv[2]).read_text())
    if time.time_ns() > pulses_ns[0][0]:
        sys.exit("the tool was not ready before the first pulse")
    energies_j = []
    for number, (start_ns, end_ns) in enumerate(pulses_ns):
        wait_until(start_ns)
        begin(str(number))
        wait_until(end_ns)
        energies_j.append(end(str(number)))
    time.sleep(1)
    print(json.dumps(energies_j))


if __name__ == "__main__":
    main()
