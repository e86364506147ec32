"""Data frames of any library that narwhals knows: in as pandas, and out as their own kind."""

from typing import TYPE_CHECKING, Any, NamedTuple

from clearjax.core.errors import InputError

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

AnyFrame = Any  # of pandas, Polars, PyArrow, or whatever else narwhals takes


class FrameKind(NamedTuple):
    """What a user's data frame was. Libraries are named as narwhals names them."""

    library: str = "pandas"
    lazy_library: str | None = None  # `library` is then that of the collected rows
    schema: "pa.Schema | None" = None

    def without_columns(self) -> "FrameKind":
        """For a result that has none of the user's columns, whatever its own are named."""
        return (
            self
            if self.schema is None
            else self._replace(schema=self.schema.empty_table().select([]).schema)
        )


PANDAS = FrameKind()


def is_frame(data: object) -> bool:
    import narwhals.stable.v2 as nw

    return isinstance(nw.from_native(data, pass_through=True), nw.DataFrame | nw.LazyFrame)


def if_frame(data: Any) -> tuple[Any, FrameKind]:
    """As `to_pandas`, but what is no data frame, such as a path or an array, stays as it is."""
    return to_pandas(data) if is_frame(data) else (data, PANDAS)


def storable(frame: "pd.DataFrame") -> "pd.DataFrame":
    """As Arrow can hold it: a named index is columns, and a column of mixed types is text."""
    import pandas as pd

    if any(name is not None and name not in frame for name in frame.index.names):
        frame = frame.reset_index()
    mixed = [name for name in frame if pd.api.types.infer_dtype(frame[name]).startswith("mixed")]
    return frame.astype(dict.fromkeys(mixed, "string")).rename(columns=str)


def to_pandas(data: AnyFrame) -> "tuple[pd.DataFrame, FrameKind]":
    """The rows as a pandas frame, and the kind to give results in. A lazy frame is collected."""
    import pandas as pd

    if isinstance(data, pd.DataFrame):
        return data, PANDAS
    if not is_frame(data):
        raise InputError(
            f"a data frame is needed, such as one of pandas or Polars, not a {type(data).__name__}"
        )
    import narwhals.stable.v2 as nw

    frame, lazy_library = nw.from_native(data), None
    if isinstance(frame, nw.LazyFrame):
        # Spark's frames cannot be made without the user's session.
        lazy_library = None if frame.implementation.is_spark_like() else frame.implementation.value
        frame = frame.collect()
    table = frame.to_arrow()
    kind = FrameKind(frame.implementation.value, lazy_library, table.schema)
    return _signed_codes(table).to_pandas(types_mapper=_nullable), kind


def from_pandas(frame: "pd.DataFrame", kind: FrameKind) -> AnyFrame:
    """A result as a frame of this kind, in which NaN is null and a named index is columns.

    Times and sites get the types that they had in the user's frame, so that the two can be joined.
    """
    if kind.schema is None:
        return frame
    import narwhals.stable.v2 as nw
    import pyarrow as pa

    table = _without_offsets(pa.Table.from_pandas(storable(frame), preserve_index=False))
    backend: Any = nw.Implementation(kind.library)
    result = nw.from_arrow(table.replace_schema_metadata(), backend=backend)
    for field in kind.schema:
        if field.name in table.column_names:
            column = _retyped(table.select([field.name]), field)
            retyped = nw.from_arrow(column, backend=backend)[field.name]
            # An enumeration makes null of a name that it lacks.
            if retyped.null_count() == column[field.name].null_count:
                result = result.with_columns(retyped)
    if kind.lazy_library:
        return result.lazy(nw.Implementation(kind.lazy_library)).to_native()  # type: ignore[arg-type]
    return result.to_native()


def _signed_codes(table: "pa.Table") -> "pa.Table":
    """Polars numbers its categories without a sign, which pandas cannot take from older PyArrow."""
    import pyarrow as pa

    for position, field in enumerate(table.schema):
        if pa.types.is_dictionary(field.type):
            signed = pa.dictionary(pa.int32(), field.type.value_type, field.type.ordered)
            table = table.set_column(position, field.name, table.column(position).cast(signed))
    return table


def _nullable(arrow_type: "pa.DataType") -> Any:
    """The pandas type in which whole numbers and booleans stay what they are beside a null."""
    import pandas as pd
    import pyarrow as pa

    if pa.types.is_boolean(arrow_type):
        return pd.BooleanDtype()
    if pa.types.is_integer(arrow_type):
        return pd.UInt64Dtype() if arrow_type == pa.uint64() else pd.Int64Dtype()
    return None


def _without_offsets(table: "pa.Table") -> "pa.Table":
    """Times whose zone is an offset, such as +05:30, in UTC: Polars knows only named zones."""
    import pyarrow as pa

    for position, field in enumerate(table.schema):
        if pa.types.is_timestamp(field.type) and (field.type.tz or "").startswith(("+", "-")):
            in_utc = table.column(position).cast(pa.timestamp(field.type.unit, "UTC"))
            table = table.set_column(position, field.name, in_utc)
    return table


def _retyped(table: "pa.Table", field: "pa.Field") -> "pa.Table":
    """A table of one column, in the field's type unless a value would change."""
    import pyarrow as pa

    column = table.column(0)
    if pa.types.is_floating(column.type) or _time_kind(column.type) != _time_kind(field.type):
        return table
    plain = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
    try:
        values = column.cast(plain)
        if not values.cast(column.type).equals(column):
            return table
        return pa.table([values.cast(field.type)], schema=pa.schema([field]))
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return table


def _time_kind(arrow_type: "pa.DataType") -> str | None:
    import pyarrow as pa

    if pa.types.is_timestamp(arrow_type) and arrow_type.tz:
        return "instant"
    if pa.types.is_timestamp(arrow_type) or pa.types.is_date(arrow_type):
        return "local"
    return None
