"""A dry run changes no file, however the code goes about it."""

import csv
import gzip
import logging
import os
import shutil
import sqlite3
import subprocess
import tempfile
import threading
from contextlib import closing, suppress
from os import remove as erase
from pathlib import Path

import numpy as np
import pytest

from gymjax._process.dry_run import dry_run


@pytest.fixture
def files(tmp_path, monkeypatch):
    """Returns all that the working folder holds."""
    monkeypatch.chdir(tmp_path)
    Path("runs").mkdir()
    for name in ("old.txt", "runs/first.txt"):
        Path(name).write_text("1\n")
    return lambda: {str(p): p.is_file() and p.read_bytes() for p in Path().rglob("*")}


def append():
    with open("old.txt", "a") as file:
        print(2, file=file)
    return Path("old.txt").read_text() == "1\n2\n" and file.name == "old.txt"


def save_arrays():
    np.save("runs/a.npy", np.arange(3))
    np.savetxt("old.txt", [4, 5])
    np.savez("b.npz", x=[1])
    np.arange(2).tofile("c.bin")
    return np.load("runs/a.npy").sum() == 3 and np.loadtxt("old.txt").sum() == 9


def save_table():
    pandas = pytest.importorskip("pandas")
    os.makedirs("out/deep", exist_ok=True)
    pandas.DataFrame({"x": [7]}).to_csv("out/deep/t.csv")
    return pandas.read_csv("out/deep/t.csv").x[0] == 7


def move_and_remove():
    Path("runs").mkdir(exist_ok=True)
    os.rename("old.txt", "runs/moved.txt")
    erase("runs/first.txt")
    return os.listdir("runs") == ["moved.txt"] and not os.path.exists("old.txt")


def start_afresh():
    shutil.copy("old.txt", "runs/copy.txt")
    shutil.rmtree("runs")
    os.mkdir("runs")
    return not list(Path("runs").iterdir())


def replace_atomically():
    with tempfile.NamedTemporaryFile("w", dir=".", delete=False) as file:
        file.write("new")
    os.replace(file.name, "old.txt")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "x").touch()
    return Path("old.txt").read_text() == "new"


def in_a_thread():
    thread = threading.Thread(target=append)
    thread.start()
    thread.join()
    return Path("old.txt").read_text() == "1\n2\n"


def in_a_database():
    with closing(sqlite3.connect("runs/log.db")) as database:
        database.execute("create table t (x)")
        return database.execute("select count(*) from t").fetchone() == (0,)


@pytest.mark.parametrize(
    "write",
    [
        append,
        save_arrays,
        save_table,
        move_and_remove,
        start_afresh,
        replace_atomically,
        in_a_thread,
        in_a_database,
    ],
)
def test_the_code_sees_its_writes_and_nobody_else_does(files, write):
    before = files()
    with dry_run() as run:
        assert write()
    assert files() == before and run.intervened
    assert write() and files() != before


@pytest.mark.parametrize(
    "write",
    [
        lambda: subprocess.run("echo 2 >> old.txt; rm runs/first.txt; mkdir new", shell=True),
        lambda: os.system("echo 2 > old.txt"),
    ],
)
def test_a_subprocess_cannot_write(files, write):
    before = files()
    with dry_run() as run, suppress(PermissionError):
        write()
    assert files() == before and run.intervened


def test_open_files_swallow_the_runs_writes_but_not_those_of_other_threads(files):
    go = threading.Event()
    with open("table.csv", "w") as table, gzip.open("log.gz", "wt") as packed:
        rows = csv.writer(table)
        other = threading.Thread(target=lambda: (go.wait(), print("other", file=table)))
        other.start()
        rows.writerow(["before"])
        with dry_run():
            go.set()
            other.join()
            rows.writerow(["trial"])
            os.write(table.fileno(), b"trial")
            packed.write("trial")
            table.close()
        rows.writerow(["after"])
        packed.write("after")
    assert Path("table.csv").read_text().split() == ["before", "other", "after"]
    assert gzip.decompress(Path("log.gz").read_bytes()) == b"after"


@pytest.mark.parametrize("delay", [False, True])
def test_a_log_gets_only_what_comes_after_the_run(files, delay):
    logger = logging.Logger("env")
    with closing(logging.FileHandler("old.txt", delay=delay)) as handler:
        logger.addHandler(handler)
        with dry_run():
            logger.error("trial")
        assert Path("old.txt").read_text() == "1\n"
        logger.error("real")
    assert Path("old.txt").read_text() == "1\nreal\n"


def test_reading_is_no_intervention_and_the_functions_are_put_back(files):
    before = open, os.stat, erase, subprocess.Popen.__init__
    with dry_run() as run:
        assert Path("old.txt").read_text() == "1\n"
    after = open, os.stat, erase, subprocess.Popen.__init__
    assert not run.intervened and list(map(id, before)) == list(map(id, after))
