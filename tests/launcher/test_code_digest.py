import pytest

from trainers.runs import code_digest

CODE = """def describe(logs, width=4):
    return f"{logs['loss']:{width}} of {0}"
"""


@pytest.fixture
def digest(tmp_path):
    def of(code):
        (tmp_path / "mine.py").write_bytes(code.encode())
        return code_digest.digest(str(tmp_path / "mine.py"))

    return of


def test_every_python_gives_the_digest_that_runs_have_stored(digest):
    assert digest(CODE) == "tree:ce8fcd57c83b"


def test_comments_and_layout_do_not_count(digest):
    restyled = CODE.replace("=4", " = (4),  # columns\n").replace("\n", "\r\n")
    assert digest(f"\ufeff{restyled}") == digest(CODE)


def test_every_edit_of_the_code_counts(digest):
    values = ["4", "4.0", "'4'", "0", "False", "None", "''", "[]", "()", "[1, 2]", "[2, 1]"]
    edits = [("=4", f"={value}") for value in values]
    edits += [("=4", ""), ("loss", "lost"), ("{0}", "{0!r}"), (" of ", " "), ("return", "yield")]
    assert len({digest(CODE.replace(*edit)) for edit in edits}) == len(edits)
