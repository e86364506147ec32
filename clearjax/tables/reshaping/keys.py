"""A site that several keys name has one name inside a model, such as "north / holiday"."""

import csv
import io
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

JOINT = " / "


def listed(value: str) -> list[str]:
    """The names in a flag's value. One with a comma stands in double quotes."""
    if "," not in value:
        return [value] if value else []
    return [
        name.strip() for name in next(csv.reader([" ".join(value.split())], skipinitialspace=True))
    ]


def as_list(names: Iterable[object]) -> str:
    """The reverse of `listed`. A single name stays whole."""
    line, texts = io.StringIO(), [*map(str, names)]
    csv.writer(line, lineterminator="").writerow(texts)
    return texts[0] if len(texts) == 1 else line.getvalue()


def site_names(keys: Sequence[pd.Series]) -> pd.Series:
    """Each row's name, which is missing if one of its keys is."""
    if len(keys) == 1:
        return keys[0]
    # With each of its own slashes doubled, no key holds the joint.
    first, *others = (key.str.replace("/", "//", regex=False) for key in keys)
    for key in others:
        first = first + JOINT + key
    return first


def key_columns(names: Iterable[str], keys: Sequence[str]) -> pd.DataFrame:
    """The reverse of `site_names`: a column of text for each key."""
    codes, distinct = pd.factorize(np.array(list(names), object), use_na_sentinel=False)
    if len(keys) == 1:
        parts = [[name] for name in distinct]
    else:
        parts = [[key.replace("//", "/") for key in name.split(JOINT)] for name in distinct]
    return pd.DataFrame(parts, columns=list(keys)).take(codes).reset_index(drop=True)
