import pytest

from ctr_infer import DataOptions
from ctr_infer.data import write_synthetic_log
from ctr_infer.training.optim import row_optimiser


@pytest.fixture
def large_tables(monkeypatch):
    """Tables of over 100 rows count as large, and have several blocks."""
    for name, value in {"DENSE_ROWS": 100, "DENSE_VALUES": 0, "BLOCK_ROWS": 64}.items():
        monkeypatch.setattr(row_optimiser, name, value)


@pytest.fixture(scope="session")
def few_rows(tmp_path_factory):
    """A log whose epochs have a few dozen steps."""
    path = tmp_path_factory.mktemp("log") / "events.csv"
    write_synthetic_log(path, users=40)
    return DataOptions(data=path, max_history=8)
