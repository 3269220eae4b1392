import polars as pl
import pytest

from upwell.data.generated import generate


@pytest.fixture(scope="session")
def log():
    """In order of time, and too short to learn a forecast from, which keeps the tests quick."""
    return generate(3_000, 300, 120, seed=4).sort("time").with_columns(pl.col("user_id").cast(pl.String))
