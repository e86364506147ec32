import pytest

from clearjax.tables.options import Spelling
from clearjax.tables.table import Table


@pytest.fixture
def read(tmp_path):
    def read(content, known="power", earlier=None, **spelling):
        (tmp_path / "t.csv").write_bytes(content.encode() if isinstance(content, str) else content)
        return Table(tmp_path / "t.csv", [known], Spelling(**spelling), earlier)

    return read
