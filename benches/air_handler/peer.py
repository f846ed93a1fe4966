"""Runs open-fdd's pandas rules over an LBNL file, with the settings of eaves.toml beside this.

For each rule it prints a line `RULE raw|alarm MINUTE...` with the rows that it marks, as minutes
since 1970, and at the end a line `seconds S` with the CPU time since its imports.
"""

import sys
import time
import tomllib
from pathlib import Path

import pandas
from open_fdd.rules import run_rule

SITE = tomllib.loads(Path(__file__).with_name("eaves.toml").read_text(encoding="utf-8"))
ROLE_OF = {
    "supply": "discharge-air-temp",
    "supply_setpoint": "discharge-air-temp-sp",
    "mixed": "mixed-air-temp",
    "returned": "return-air-temp",
    "outdoor": "outside-air-temp",
    "duct": "duct-static-pressure",
    "duct_setpoint": "duct-static-pressure-sp",
    "fan": "fan-status",
    "damper": "outside-air-damper",
    "heating": "heating-valve",
    "cooling": "cooling-valve",
}
SETTINGS = {
    "eps_sat": 2,
    "eps_rat": 2,
    "eps_mat": 5,
    "eps_oat": 2,
    "delta_supply_fan": 2,
    "eps_dsp": 0.1,
    "eps_vfd_spd": 0.06,
    "fan_hi": 0.94,
    "delta_os_max": 7,
    "htg_full_min": 0.99,
    "clg_full_min": 0.99,
    "clg_inactive_max": 0.01,
    "econ_full_open": 0.99,
    "econ_min_pos": 0.48,
    "confirm_min": 30,
    "startup_delay_min": 0,
}


def read(file: str) -> pandas.DataFrame:
    roles = {column: ROLE_OF[name] for name, column in SITE["recording"]["fields"].items()}
    roles["AHU: Supply Air Fan Speed Control Signal"] = "fan-cmd"
    sheet = pandas.read_csv(file).rename(columns=str.strip)
    times = pandas.to_datetime(sheet["Datetime"], format="%m/%d/%Y %H:%M", utc=True)
    points = sheet[list(roles)].rename(columns=roles).set_index(times).sort_index()
    points.attrs.update(equipment_id="ahu", equipment_type="AHU")
    return points


def main() -> None:
    start = time.process_time()
    points = read(sys.argv[1])
    for rule in (profile["id"] for profile in SITE["profile"]):
        result = run_rule(rule, points, SETTINGS, poll_seconds=60)
        for kind, marks in [("raw", result.raw_fault), ("alarm", result.confirmed_fault)]:
            rows = points.index[marks.to_numpy(dtype=bool)]
            print(rule, kind, *(int(row.timestamp()) // 60 for row in rows))
    print("seconds", time.process_time() - start)


main()
