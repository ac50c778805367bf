"""The commands in a Python that lacks what Windows lacks."""

import shutil
import subprocess
import sys

import pytest

from fernery.samples import sample_files
from tests.serving import environment

WITHOUT_UNIX = """
import os, signal, sys
sys.modules.update(dict.fromkeys(["fcntl", "grp", "pwd", "resource", "termios"]))
for name in ("fork", "getuid", "killpg", "nice", "pread", "pwrite", "sched_getaffinity"):
    vars(os).pop(name, None)
del signal.SIGKILL
os.stat_result.st_uid = property(lambda _: 0)
sys.stdout.reconfigure(encoding="cp1252")
from fernery.cli import app
app()
"""
TRAIN, TEST = (sample_files(split)[0].parents[1] for split in ("train", "test"))


def run(folder, *arguments):
    command = [sys.executable, "-c", WITHOUT_UNIX, *map(str, arguments)]
    return subprocess.run(command, cwd=folder, env=environment(), capture_output=True, text=True)


@pytest.mark.parametrize("command", ["serve", "worker", "copy", "demo"])
def test_the_service_says_what_it_needs(command, tmp_path):
    done = run(tmp_path, command)
    (line,) = done.stderr.splitlines()
    assert done.returncode == 1 and "WSL or Docker" in line
    assert list(tmp_path.iterdir()) == []


@pytest.mark.slow
def test_the_commands_on_files_work(tmp_path):
    shutil.copy(TEST / "brick/brick-09.png", tmp_path / "煉瓦.png")
    for command in (
        ("train", TRAIN, "--depth=4", "--output=tree.json"),
        ("encode", "tree.json", TEST, "--output=histograms.csv"),
        ("codes", "tree.json", sample_files("test")[0], "--output=codes.png"),
        ("fit", TRAIN, "--descriptor=lbp-8-2-u2", "--method=lda", "--output=classifier.npz"),
        ("predict", "classifier.npz", "煉瓦.png"),
    ):
        done = run(tmp_path, *command)
        assert done.returncode == 0, done.stderr
    assert "煉瓦.png,brick" in done.stdout
