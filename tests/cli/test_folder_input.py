"""The commands on a partitioned folder."""

import io

import pandas as pd
import pytest


@pytest.fixture
def folder(loans, model, tmp_path):
    loans.assign(zip="007").to_parquet(tmp_path / "t", partition_cols=["bad", "region", "zip"])


@pytest.mark.usefixtures("folder")
@pytest.mark.parametrize("source", ["t", "t/*/*/*/*.parquet", "t --memory 10kB"])
def test_predict_copies_the_partition_columns(source, run):
    def scored(data):
        frame = pd.read_csv(io.StringIO(run(f"predict model.json {data}").out), dtype=str)
        return frame.sort_values(["income", "region", "bad"], ignore_index=True)

    expected = scored("loans.csv").assign(zip="007")
    found = scored(source)
    pd.testing.assert_frame_equal(
        *(own.astype({"income": float}) for own in (found, expected)), check_like=True
    )


@pytest.mark.usefixtures("folder")
@pytest.mark.parametrize("source", ["t", "t/*/*/*/*.parquet"])
@pytest.mark.parametrize("command", ["predict model.json {}", "fit {} --target bad --drop zip"])
def test_no_output_inside_the_input(command, source, run, tmp_path):
    run(command.format(source) + " --output t/bad=no/out").refused("inside the input folder")
    assert not (tmp_path / "t/bad=no/out").exists()
    assert run(command.format(source) + " --output t.out").status == 0
