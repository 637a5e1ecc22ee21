"""The jobs, by clicking: from an uploaded table to a file to take away."""

import numpy as np
import pandas as pd
import pytest
import scipy.special

import workbench as wb
from tests.support.pages import download, plotted, press, upload

HOSTILE = "<img src=x onerror=document.title='run'>"


def visit(page, address):
    page.goto(address)
    page.locator(".verdict").wait_for()
    return page


def test_from_a_table_to_a_lambda_and_a_transformed_table(page, site, rng):
    dose = np.tile([1, 2, 3], 30)
    time = (np.array([0, 2, 5, 3])[dose] + rng.normal(scale=0.3, size=90)) ** -2.0
    table = pd.DataFrame({"Dauer ä": time, "dose": dose, HOSTILE: "=1+1"})
    fit = wb.fit_box_cox(time, pd.DataFrame({"dose": dose.astype(str)}))
    other = visit(page.context.new_page(), f"{site}box-cox?view=table")
    visit(page, f"{site}box-cox")

    upload(page, "Trial 7\n\n" + table.to_csv(index=False, sep=";", decimal=",") + "Total;;\n")
    page.get_by_role("alert").wait_for()
    page.locator(".override-skip_footer input").fill("1")
    page.keyboard.press("Enter")
    page.get_by_text("90 rows and 3 columns").wait_for()
    page.get_by_role("checkbox", name="dose").click()
    page.get_by_text(f"peaks at λ₁ = −{-fit.lambda1:.2f}").wait_for()
    press(page, "Move λ₁ to the peak")
    page.get_by_text("is inside it").wait_for()
    press(page, "Plots")
    assert plotted(page, "curves", "x")[-1] == pytest.approx(time.max())

    saved = pd.read_csv(download(page, "Transformed table as CSV"), sep=";", decimal=",")
    np.testing.assert_allclose(saved.iloc[:, 3], scipy.special.boxcox(time, fit.lambda1), rtol=1e-5)
    assert (saved[HOSTILE] == "'=1+1").all()
    assert page.title() != "run"
    assert page.locator("img[src=x]").count() == other.get_by_text("Dauer").count() == 0
    assert "no link holds" in visit(other, page.url).get_by_role("alert").inner_text()


def test_from_a_raw_table_to_a_scored_model_in_one_call(page, site):
    frame = wb.data.load("blobs", n=5000).frame.assign(**{HOSTILE: ["common"] * 4999 + ["Ms Rare"]})
    upload(visit(page, f"{site}privacy"), frame[1000:].to_csv(index=False))
    page.get_by_text("with 4,000 rows").wait_for()
    page.locator(".target select").select_option("blob")
    page.get_by_text("it predicts “blob”").wait_for()
    press(page, "Release a model")
    path = download(page, "model-1.json")
    model = wb.privacy.load_model(path)
    assert model.private
    assert b"Rare" not in path.read_bytes()
    assert np.mean(model.predict(frame[:1000]) == frame.blob[:1000]) > 0.8
    assert page.get_by_text("whitening").count()
    assert page.locator("img[src=x]").count() == 0


@pytest.mark.exhaustive
def test_from_a_table_to_a_model_that_a_colleague_uses(page, site):
    frame = wb.data.load("blobs", n=3000).frame.assign(**{HOSTILE: ["common"] * 2999 + ["Ms Rare"]})
    train, new = frame[1000:], frame[:1000]
    upload(visit(page, f"{site}privacy?view=table"), train.to_csv(index=False))
    page.get_by_text("2,000 rows").wait_for()
    page.locator(".target select").select_option("blob")
    page.get_by_text("It predicts “blob”").wait_for()
    box = page.locator(".schema textarea").first
    box.fill(box.input_value().replace(', "Ms Rare"', ""))
    press(page, "Declare all of this public")
    page.get_by_text("is declared public").wait_for()
    press(page, "Trade-off")
    assert plotted(page, "curve", "mean")[-1] > 0.8

    press(page, "Release")
    button = page.get_by_role("button", name="Release a model")
    button.dblclick()
    page.get_by_text("1, with ε = 1 and").wait_for()
    assert button.is_disabled()
    page.get_by_role("checkbox", name="Spend this ε again").click()
    button.dblclick(delay=60)
    page.get_by_text("“model-2.json”").wait_for()
    assert "only of this visit" in page.locator(".ledger").inner_text()
    path = download(page, "model-1.json")
    model = wb.privacy.load_model(path)
    assert download(page, "model-1.json").read_bytes() == path.read_bytes()
    assert model.private
    assert b"Rare" not in path.read_bytes()
    assert np.mean(model.predict(new) == new.blob) > 0.8
    assert page.locator("img[src=x]").count() == 0
    assert "2, with ε = 2 and" in page.locator(".ledger").inner_text()

    press(page, "Table and schema")
    box.fill(box.input_value().replace('"x1"', '"x1", "x3"'))
    press(page, "Release")
    page.get_by_text("nothing to train on yet. Line 4 of the schema").wait_for()
    assert button.count() == 0

    # With no table of its own the page is as a colleague's, who has only the file.
    upload(page, path.read_bytes()[:-40], "model")
    page.get_by_role("alert").get_by_text("damaged").wait_for()
    upload(page, path.read_bytes(), "model")
    rows = new.drop(columns="blob").assign(phone="+447700900123", size="1.10")
    upload(page, rows.to_parquet(), "rows")
    saved = pd.read_csv(download(page, "Predictions as CSV"), dtype=str)
    assert saved.prediction.tolist() == model.predict(new).tolist()
    assert saved[["phone", "size"]].equals(rows[["phone", "size"]])


def test_every_way_to_upload_on_one_page(page, site, tmp_path):
    visit(page, f"{site}box-cox")
    subtotals_are_left_out_as_the_message_says(page)
    a_file_past_the_limit_or_empty_is_refused_and_a_large_one_arrives(page, tmp_path)
    every_file_that_is_picked_arrives(page, tmp_path)
    a_file_can_be_dropped_on_the_button(page)


def subtotals_are_left_out_as_the_message_says(page):
    shops = [f"{shop},{k}\n" for shop in "AB" for k in (1, 2, 4, 8)]
    upload(page, "".join(["shop,n\n", *shops[:4], "A Total,15\n", *shops[4:]]))
    page.get_by_role("alert").get_by_text("skip_subtotals=True").wait_for()
    page.locator(".override-skip_subtotals input").fill("True")
    page.keyboard.press("Enter")
    page.get_by_text("8 rows and 2 columns").wait_for()


def a_file_past_the_limit_or_empty_is_refused_and_a_large_one_arrives(page, tmp_path):
    (path := tmp_path / "big.csv").write_bytes(b"1\n" * 25_000_001)
    page.locator(".upload-upload input").set_input_files(path)
    page.get_by_text("more than 50 MB").wait_for()
    upload(page, "")
    page.get_by_role("alert").get_by_text("empty").wait_for()
    path.write_text("x,note\n" + "".join(f"{k**2},{'ab' * 1000}\n" for k in range(1, 11_001)))
    page.locator(".upload-upload input").set_input_files(path)
    page.get_by_text("11,000 rows").wait_for()


def every_file_that_is_picked_arrives(page, tmp_path):
    picker = page.locator(".upload-upload input").element_handle()
    # One element takes them all, as when its dialog is open while the last file is still being read.
    for rows in (7, 8):
        (path := tmp_path / "mine.csv").write_text(
            "x\n" + "".join(f"{k + 1}\n" for k in range(rows))
        )
        picker.set_input_files(path)
        page.get_by_text(f"{rows} rows and").wait_for()
    path.write_bytes(b"1\n" * 25_000_001)
    picker.set_input_files(path)
    page.get_by_text("more than 50 MB").wait_for()
    # A browser reports no choice if it is the file that the input holds, however that was mended.
    assert picker.input_value() == ""


def a_file_can_be_dropped_on_the_button(page):
    dragged = page.evaluate_handle("new DataTransfer()")
    dragged.evaluate(r"held => held.items.add(new File(['x\n1\n2\n4\n'], 'mine.csv'))")
    page.locator(".upload-upload").dispatch_event("drop", {"dataTransfer": dragged})
    page.get_by_text("3 rows and").wait_for()
