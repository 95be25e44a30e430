import json
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

from gymjax._cli import main
from gymjax._run import baseline


class Finished(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def data(self):
        assert self.code == 0, self.err
        return json.loads(self.out, parse_constant=pytest.fail)


@pytest.fixture(autouse=True)
def beside_the_envs(monkeypatch):
    monkeypatch.chdir(Path(__file__).parent)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(baseline, "_SECONDS", 0.01)


@pytest.fixture
def command(capsys):
    def run(line, *more):
        code = main([*line.split(), *map(str, more)])
        return Finished(code, *capsys.readouterr())

    return run
