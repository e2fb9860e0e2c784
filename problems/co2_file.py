"""A monthly CO₂ record from a CSV file."""

import csv
from pathlib import Path

import pandas as pd

LAYOUT = (
    "It must be UTF-8 text, separated by commas, semicolons or tabs, "
    "whose first line names the columns year, month and co2."
)
MIN_MONTHS = 24  # in less than two years the season cannot be told from the trend
MIN_CALENDAR_MONTHS = 3  # a level, an amplitude and a phase

# The ranges refuse two-digit years, other units, and codes for "missing" such as -99.99 and 999.99.
COLUMNS = {
    "year": (1000, 9999, "a year of four digits"),
    "month": (1, 12, "a month from 1 to 12"),
    "co2": (100, 900, "ppm from 100 to 900, or nothing if the month is missing"),
}


def read_record(path: Path) -> pd.DataFrame:
    """The ``year``, ``month`` and ``co2`` of each month that has a value. What is unclear is a ValueError."""
    try:
        cells = pd.read_csv(
            path,
            sep=None,
            engine="python",
            encoding="utf-8-sig",
            header=None,
            dtype=str,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except (OSError, ValueError, csv.Error) as error:
        raise ValueError(f"Cannot read {path} ({str(error).strip()}). {LAYOUT}") from error
    cells.index += 1  # line numbers
    header = cells.loc[1].fillna("").str.strip().str.lower().tolist()
    if any(header.count(name) != 1 for name in COLUMNS):
        raise ValueError(f"The first line of {path} gives the columns {header}. {LAYOUT}")
    rows = cells.drop(index=1).set_axis(header, axis="columns").dropna(subset="co2")
    record = pd.DataFrame({name: _numbers(rows[name], path) for name in COLUMNS})

    repeated = record.index[record.duplicated(["year", "month"])]
    if len(repeated):
        raise ValueError(f"Line {repeated[0]} of {path} repeats an earlier month. Keep one row a month.")
    if len(record) < MIN_MONTHS or record["month"].nunique() < MIN_CALENDAR_MONTHS:
        raise ValueError(
            f"{path} has {len(record)} values, in {record['month'].nunique()} calendar months. A trend "
            f"and a season need at least {MIN_MONTHS} values, in at least {MIN_CALENDAR_MONTHS} such months."
        )
    return record.sort_values(["year", "month"], ignore_index=True)


def _numbers(texts: pd.Series, path: Path) -> pd.Series:
    low, high, expected = COLUMNS[texts.name]
    # A comma can only be a decimal one: no ppm reaches a thousand, and a year such as 1,958 falls out of its range.
    numbers = pd.to_numeric(texts.str.replace(",", "."), errors="coerce").astype(float)
    valid = numbers.between(low, high)
    if texts.name != "co2":
        valid &= numbers == numbers.round()
    if not valid.all():
        line = valid.idxmin()
        found = texts.fillna("")[line]
        raise ValueError(f"Line {line} of {path} has {found!r} in the column {texts.name}. Write {expected}.")
    return numbers
