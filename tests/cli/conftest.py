import json
import os
import random
import subprocess
import sys

import pandas as pd
import psutil
import pytest
from typer.testing import CliRunner

from dask_gpulda.cli import app

SPACE = ["rocket", "orbit", "planet", "telescope", "comet", "launch"]
BAKING = ["flour", "butter", "oven", "dough", "sugar", "bread"]

#: Enough for these corpora, on the device that every machine has.
QUICK = ("--sweeps", "30", "--device", "cpu")


def documents(count, seed=0, length=10):
    """Documents about space and about baking, in turn."""
    generator = random.Random(seed)
    return [" ".join(generator.choices((SPACE, BAKING)[i % 2], k=length)) for i in range(count)]


def write_table(path, count=40, seed=0):
    path.parent.mkdir(exist_ok=True)
    table = pd.DataFrame({"id": [f"{i:03}" for i in range(count)], "text": documents(count, seed)})
    table.to_csv(path, index=False) if path.suffix == ".csv" else table.to_parquet(path)
    return path


def command(*arguments, code=0, env=None):
    """Runs the command in this process."""
    result = CliRunner().invoke(app, list(map(str, arguments)), env=env, catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def contents(folder):
    return {path.name: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.iterdir()}


class Running:
    """The command in a process of its own, logging JSON."""

    def __init__(self, *arguments):
        self.process = subprocess.Popen(
            [sys.executable, "-m", "dask_gpulda", *map(str, arguments), "--log-format=json"],
            stderr=subprocess.PIPE,
            text=True,
        )
        self.lines = []

    def until(self, name):
        """The next event of this name."""
        for line in self.process.stderr:
            print(line, end="")
            self.lines.append(line)
            if line.startswith("{") and (event := json.loads(line))["event"] == name:
                return event
        pytest.fail(f"the command ended with no {name!r} event")

    def finish(self):
        self.lines += self.process.stderr.readlines()
        return self.process.wait()

    def family(self):
        parent = psutil.Process(self.process.pid)
        return [parent, *parent.children(recursive=True)]

    def listening(self):
        connections = [one for process in self.family() for one in process.net_connections()]
        return [one.laddr.ip for one in connections if one.status == psutil.CONN_LISTEN]

    def __enter__(self):
        return self

    def __exit__(self, *error):
        if self.process.poll() is None:
            for process in self.family():
                process.kill()
        self.process.communicate()


@pytest.fixture(autouse=True)
def no_flags_from_the_environment(monkeypatch):
    for name in list(os.environ):
        if name.startswith("GPULDA_") or name == "DASK_SCHEDULER_ADDRESS":
            monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def table(tmp_path_factory):
    return write_table(tmp_path_factory.mktemp("corpus") / "corpus.csv")


@pytest.fixture(scope="session")
def model(table, tmp_path_factory):
    """A model of `table`, with space as topic 0. Do not change it."""
    path = tmp_path_factory.mktemp("model")
    command("fit", table, "--out", path, "--topics", 2, "--seed-words", "0=rocket,orbit", *QUICK)
    return path
