from unittest.mock import Mock

import pytest

from workbench.cli import main

HANDED_OUT = ["a/extra.ipynb", "data/deep/table.csv", "helpers.py", "week 1.ipynb"]
LITTER = [".env", ".git/config", "a/.ipynb_checkpoints/x.ipynb", "__pycache__/h.pyc", "helpers.py~"]


@pytest.fixture(autouse=True)
def launch(monkeypatch):
    pytest.importorskip("jupyterlab")
    monkeypatch.setattr("jupyterlab.labapp.LabApp.launch_instance", launch := Mock())
    return launch


@pytest.fixture
def course(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in HANDED_OUT + LITTER:
        (path := tmp_path / ".shelf" / "course" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(name)
    return tmp_path / ".shelf" / "course"


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_text() for path in files}


def test_a_course_arrives_with_its_data_and_without_its_litter(course, tmp_path, launch, capsys):
    main(["lab", "--lessons", ".shelf/course", "--", "--no-browser"])
    assert contents(tmp_path / "workbench-lessons") == {name: name for name in HANDED_OUT}
    assert capsys.readouterr().out.endswith("Start with week 1.ipynb.\n")
    assert launch.call_args.args[0][-1] == "--no-browser"


def test_a_students_work_is_kept_and_new_lessons_arrive(course, tmp_path, capsys):
    (mine := tmp_path / "mine").mkdir()
    work = {"week 1.ipynb": "my answers", "data": "a file where the course has a folder"}
    for name, text in work.items():
        (mine / name).write_text(text)
    for _ in range(2):
        main(["lab", "mine", "--lessons", str(course)])
        assert "Kept as they were: data/deep/table.csv, week 1.ipynb." in capsys.readouterr().out
    assert contents(mine) == work | {"a/extra.ipynb": "a/extra.ipynb", "helpers.py": "helpers.py"}


@pytest.mark.parametrize(
    ("folder", "lessons", "words"),
    [
        ("mine", "nowhere", "is not a folder"),
        ("mine", ".shelf/course/week 1.ipynb", "is not a folder"),
        ("mine", "empty", "has no notebooks"),
        ("mine", ".shelf/course/data", "has no notebooks"),
        (".shelf/course", ".shelf/course/a/..", "separate folder"),
        (".shelf/course/mine", ".shelf/course", "separate folder"),
        (".shelf", ".shelf/course", "separate folder"),
    ],
)
def test_a_folder_that_will_not_do_is_a_sentence(folder, lessons, words, course, tmp_path, launch):
    (tmp_path / "empty").mkdir()
    before = set(tmp_path.rglob("*"))
    with pytest.raises(SystemExit, match=words):
        main(["lab", folder, "--lessons", lessons])
    assert set(tmp_path.rglob("*")) == before
    assert not launch.called


def test_links_are_followed_but_not_in_circles(course, tmp_path):
    try:
        (course / "linked").symlink_to(course / "data" / "deep")
    except OSError:
        pytest.skip("This account may not make links.")
    (course / "a" / "back").symlink_to(course)
    main(["lab", "mine", "--lessons", str(course)])
    assert set(contents(tmp_path / "mine")) == {*HANDED_OUT, "linked/table.csv"}
    (course / "lost.csv").symlink_to(tmp_path / "nowhere")
    with pytest.raises(SystemExit, match=r"lost\.csv is a link to nothing"):
        main(["lab", "mine", "--lessons", str(course)])
