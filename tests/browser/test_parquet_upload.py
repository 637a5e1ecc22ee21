"""A Parquet file goes through the upload button as bytes, and its rows come back with a new column."""

import numpy as np
import pandas as pd
import scipy.special

import workbench as wb
from tests.support.pages import download, press, upload


def test_from_a_parquet_file_to_a_transformed_table(page, site, rng):
    table = pd.DataFrame({"time": rng.uniform(size=40), "land": ["NA", "Zürich"] * 20})
    best = wb.fit_box_cox(table.time).lambda1
    page.goto(f"{site}box-cox?view=table")
    page.locator(".verdict").wait_for()
    upload(page, table.to_parquet())
    page.get_by_text("40 rows and 2 columns").wait_for()
    page.get_by_text("is too low").wait_for()
    press(page, "Move λ₁ to the peak")
    page.get_by_text("is inside it").wait_for()
    press(page, "Plots")

    path = download(page, "Transformed table as CSV")
    saved = pd.read_csv(path, keep_default_na=False, converters={"time": float})
    assert saved[["time", "land"]].equals(table)
    np.testing.assert_allclose(saved.iloc[:, 2], scipy.special.boxcox(table.time, best), rtol=1e-5)
