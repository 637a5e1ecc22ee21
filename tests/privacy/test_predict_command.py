"""``workbench predict``."""

from pathlib import Path

import pytest

from workbench.cli import main

SAMPLES = Path(__file__).parents[1] / "samples"
TABLE = "id;Age;town;note\n007;70,0;Ely;=1+1\n;;;\n008;3 min;Oban;NA\n"


@pytest.fixture
def table(tmp_path):
    (path := tmp_path / "rows.csv").write_text(TABLE, "utf-8")
    return path


def test_each_row_and_cell_comes_back_as_it_was_written(table, capsys):
    main(
        [
            "predict",
            str(SAMPLES / "model-2.json"),
            str(table),
            "-o",
            str(out := table.with_name("o.csv")),
        ]
    )
    lines = [
        "id;Age;town;note;prediction",
        "007;70,0;Ely;'=1+1;11,0",
        ";;;;",
        "008;3 min;Oban;NA;9,6",
    ]
    assert out.read_text("utf-8-sig").splitlines() == lines
    printed = capsys.readouterr()
    assert printed.out == ""
    for words in (
        "1 in “age”, such as “3 min”",
        "1 in “town”, such as “Oban”",
        "r2: 0.4",
        "a ' before",
    ):
        assert words in printed.err


def test_a_model_of_version_1_prints_its_probabilities(table, capsys):
    table.write_text("skip me\nme too\nage,town\n30,Ayr\n", "utf-8")
    main(["predict", str(SAMPLES / "model-1.json"), str(table), "--read", "skip_rows=2"])
    head, row = capsys.readouterr().out.splitlines()
    assert head.startswith("age,town,prediction,probability of ")
    assert row.startswith("30,Ayr,")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (lambda model, table: [table, model], "not JSON"),
        (lambda model, table: [model, f"{table}.gone"], "No such file"),
        (lambda model, table: [model, table, "-o", table], "one of the inputs"),
        (lambda model, table: [model, table, "-o", f"{table}.xlsx"], "written as CSV"),
        (lambda model, table: [model, table, "-o", f"{table}.d/o.csv"], "Nothing was saved"),
        (lambda model, table: [model, table, "--read", "colour=red"], "An override"),
        (lambda model, table: [model, table, "--read", "names=a,b,c,d"], "column named 'age'"),
    ],
)
def test_a_mistake_is_a_sentence_and_loses_nothing(arguments, words, table):
    with pytest.raises(SystemExit, match=words):
        main(["predict", *arguments(str(SAMPLES / "model-2.json"), str(table))])
    assert [x.read_text("utf-8") for x in table.parent.iterdir()] == [TABLE]
