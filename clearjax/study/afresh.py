"""A folder that holds the last command alone, for a protocol that `starts_afresh`.

Nightly scripts write to one folder. Its units stay only where the new command would compute the
same, so that a killed command still resumes. Files that are not ours are left alone.
"""

import contextlib
import html
import json
import os
import re
from pathlib import Path

from clearjax.study import record, unit_files
from clearjax.study.plan import Study
from clearjax.study.record import Record


def still_valid(study: Study, stored: Record) -> set[Path]:
    """The paths of the study's units that the stored command, if it got there, computed alike."""
    if not stored or record.environment_differences(stored):
        return set()
    # Data is told by its hash, wherever it lies.
    same_options = stored["settings"] | {"data": ()} == study.options() | {"data": ()}
    if not same_options or record.other_data(study, stored):
        return set()
    same_methods = {
        method
        for method, spec in study.specs.items()
        if method in stored["learners"]
        and json.dumps(spec) == json.dumps(record.spec_of(stored, method))
    }
    return {
        unit.path
        for unit in study.units()
        if unit.method in same_methods and unit.stream in stored["streams"]
    }


def remove_other_units(study: Study, folder: Path, stored: Record, kept: set[Path]) -> None:
    """Removes the files of all units but the `kept`, and the folders that this leaves empty."""
    # The metrics go first, since they mark a unit as finished.
    names = (unit_files.METRICS, unit_files.FAILURE, *study.protocol.arrays)
    for stream in stored.get("streams", ()):
        for parent, _, _ in os.walk(folder / unit_files.folder_name(stream), topdown=False):
            place = Path(parent)
            if place.name.startswith("seed-") and place.relative_to(folder) not in kept:
                for name in names:
                    (place / name).unlink(missing_ok=True)
            with contextlib.suppress(OSError):  # it is not empty
                place.rmdir()


def remove_outputs(study: Study, folder: Path) -> None:
    """Removes the tables and the report, so that none of an earlier command stands there as new."""
    for name in ("results.csv", *study.protocol.tables):
        (folder / name).unlink(missing_ok=True)
    page = folder / "report.html"
    text = page.read_text("utf-8", errors="replace") if page.is_file() else ""
    if "clearjax report</title>" not in text:
        return
    figures = {html.unescape(name) for name in re.findall('<figure id="figure-([^"]*)"', text)}
    ours = {"table.md", "table.tex"} | {f"{n}.{kind}" for n in figures for kind in ("png", "pdf")}
    for path in folder.glob("report/*"):
        if path.name in ours:
            path.unlink()
    page.unlink()
