import re
import subprocess
import sys
from pathlib import Path

import pytest

import omicskit as ok
from omicskit import cli


def test_import_and_help_load_no_heavy_library():
    code = "import omicskit.cli as c, sys; c.build_parser().format_help(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "omicskit.cli" in loaded
    assert not {"numpy", "pandas", "numba", "sklearn", "papermill"} & set(loaded)


def test_parse_assignments_accepts_a_windows_path():
    views = cli.parse_assignments([r"mrna=C:\My Data\a=1.csv"], "VIEW=FILE")
    assert views == {"mrna": r"C:\My Data\a=1.csv"}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["mrna=absent.csv"], "absent.csv: there is no such file"),
        (["mrna=a.csv", "b.csv"], "'b.csv' is not of the form VIEW=FILE"),
        (["mrna=a.csv", "mrna=b.csv"], "named twice"),
        (["mrna=a.csv", "--dataset", "brca"], "not both"),
        (["--method", "best"], "invalid choice"),
        (["-k", "four"], "invalid int"),
        (["--dataset", "brac"], "brac is not a file, nor one of demo, brca"),
    ],
)
def test_invalid_input_prints_one_line_and_returns_2(arguments, cause, capsys, tmp_path):
    assert cli.main(["run", *arguments, "--out", str(tmp_path / "out")]) == 2
    message = capsys.readouterr().err
    assert cause in message and message.count("\n") == 1
    assert not (tmp_path / "out").exists()


def test_flags_mentioned_in_messages_exist(capsys):
    help_text = ""
    for command in ("run", "predict", "lab"):
        with pytest.raises(SystemExit):
            cli.main([command, "--help"])
        help_text += capsys.readouterr().out
    parser_modules = ("cli.py", "lab.py", "book.py", "execute.py", "__main__.py")
    sources = [
        path for path in Path(ok.__file__).parent.rglob("*.py") if path.name not in parser_modules
    ]
    flag = re.compile(r"(?<![\w<!(-])--[a-z][a-z-]+\b(?![:-])")
    mentioned_flags = {
        name for path in sources for name in flag.findall(path.read_text(encoding="utf-8"))
    }
    assert "--sample-sheet" in mentioned_flags
    assert mentioned_flags <= set(flag.findall(help_text))
