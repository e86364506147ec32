import pytest

from clearjax import InputError

TEXT = "Süd,power\n1,2\n"


@pytest.mark.parametrize(
    ("saved", "given"),
    [
        *((name, name) for name in ("utf-8-sig", "UTF8", "latin1", "utf-16-le", "utf-32")),
        *((name, name) for name in ("ISO-8859-15", "macroman", "cp850", "cp037", "gb18030")),
        *(("utf-8", "utf-8-sig"), ("utf-8-sig", "utf-8"), ("utf-8-sig", ""), ("utf-16", "")),
    ],
)
def test_any_codec_that_python_knows(read, saved, given):
    table = read(TEXT.encode(saved), encoding=given)
    assert table.columns == ["Süd", "power"] and table.numbers("power").tolist() == [2]


@pytest.mark.parametrize(
    ("given", "message"),
    [("klingon", "looks like utf-8"), ("hex", "looks like utf-8"), ("ascii", "not text in ascii")],
)
def test_an_encoding_that_does_not_fit_is_named(read, given, message):
    with pytest.raises(InputError, match=message):
        read(TEXT, encoding=given)
