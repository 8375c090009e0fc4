"""Reads this dataset with pandas, and integrates one call's energy again from the samples."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

here = Path(__file__).parent
totals = pd.read_parquet(here / "tables/totals.parquet")
print(totals[["capture", "name", "source", "duration_s", "energy_j"]].to_string())

if (here / "tables/kernels.parquet").exists():
    kernels = pd.read_parquet(here / "tables/kernels.parquet")
    print(kernels[["name", "source", "energy_j", "u95_j", "power_w"]].head(10).to_string())

if (here / "tables/calls.parquet").exists():
    calls = pd.read_parquet(here / "tables/calls.parquet").dropna(subset=["energy_j", "lag_s"])
    calls = calls[calls["kind"] != "traced"]  # Those count on their own card alone.
    for _, call in calls.tail(1).iterrows():
        start, end = call["window_start_s"], call["window_end_s"]
        joules = rise = 0.0
        for address in call["samples"].split(" + "):
            table, column = address.split(":", 1)
            rows = pd.read_parquet(here / table, columns=["time_s", column]).dropna()
            if pq.read_schema(here / table).field(column).metadata.get(b"unit") == b"J":
                rows = rows[rows[column].diff() != 0]  # A counter rises evenly between updates.
                joules += np.ptp(np.interp([start, end], rows["time_s"], rows[column]))
                continue
            inside = rows["time_s"][rows["time_s"].between(start, end)]
            times = np.concatenate([[start], inside, [end]])
            watts = np.interp(times, rows["time_s"], rows[column])
            joules += np.sum(np.diff(times) * (watts[1:] + watts[:-1]) / 2)
            rise += watts[-1] - watts[0]
        if pd.isna(call["idle_w"]):  # One call of a burst, at the burst's mean power.
            joules *= call["duration_s"] / (end - start)
        else:  # With the supply's tail, and without the idle time in the margins.
            joules += call["lag_s"] * rise - call["idle_w"] * (end - start - call["duration_s"])
            joules += call["carried_j"]
        joules *= call["share"]
        print(f"{call['name']}: {joules:.6g} J from the samples, {call['energy_j']:.6g} J listed")
