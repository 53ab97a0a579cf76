import functools
import os
import time

import pytest

from benchmarks.throughput import turns


def writes_its_turns(name, path, clock):
    while True:
        clock.begin()
        for mark in "()":
            with open(path, "a") as log:
                log.write(name + mark)
            time.sleep(0.01)
        clock.end(1)


def gives_up(clock):
    clock.begin()


def test_turns_alternate_and_the_first_is_not_counted(tmp_path):
    log = tmp_path / "log"
    results = turns.race({n: functools.partial(writes_its_turns, n, log) for n in "ab"}, turns=2)
    assert log.read_text() == "a(a)b(b)" * 3
    assert [len(result.rates) for result in results.values()] == [2, 2]


def writes_its_process(path, clock):
    while True:
        clock.begin()
        with open(path, "a") as log:
            print(os.getpid(), file=log)
        clock.end(1)


def test_each_cold_turn_has_a_new_process(tmp_path):
    log = tmp_path / "log"
    results = turns.race_cold({"ours": functools.partial(writes_its_process, log)}, turns=2)
    first, second = log.read_text().split()
    assert first != second
    assert len(results["ours"].rates) == 2


def test_cold_contenders_take_turns_to_go_first(tmp_path):
    log = tmp_path / "log"
    turns.race_cold({n: functools.partial(writes_its_turns, n, log) for n in "ab"}, turns=2)
    assert log.read_text() == "a(a)b(b)" + "b(b)a(a)"


def test_a_contender_that_dies_is_named():
    with pytest.raises(RuntimeError, match="'peer' failed"):
        turns.race({"peer": gives_up}, turns=1)


def test_a_row_gives_the_median_ratio_of_its_turns():
    row = turns.Row("case", "peer", turns.Result([4, 9, 20], 7), turns.Result([4, 3, 10], 8))
    assert str(row) == "| case | peer | 9 | 4 | **2.00** (1.00 to 3.00) | 7 / 8 |"
