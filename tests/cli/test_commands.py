import csv
import io
import json
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from typer.main import get_command
from typer.testing import CliRunner

import fernery
from fernery.cli import app
from fernery.images.files import decode
from fernery.samples import sample_archive, sample_files
from fernery.service.core import Service
from fernery.service.setup import migrate
from fernery.settings import Settings
from tests.serving import environment

TRAIN, TEST = (sample_files(split)[0].parents[1] for split in ("train", "test"))


def invoke(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def run(*arguments, **settings):
    command = [sys.executable, "-m", "fernery", *map(str, arguments)]
    return subprocess.run(
        command, env=environment(**settings), capture_output=True, text=True, timeout=600
    )


def pixels(split):
    return [decode(path.read_bytes()) for path in sample_files(split)]


def test_help_loads_no_heavy_library():
    script = "import sys, fernery.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"numpy", "numba", "fastapi", "sqlalchemy", "pydantic"} & set(loaded)


def test_every_command_and_option_is_explained():
    page = (Path(__file__).parents[2] / "docs/cli.md").read_text()
    for name, command in get_command(app).commands.items():
        assert f"fernery {name}" in page
        assert command.help and all(option.help for option in command.params)
        assert invoke(name, "--help").exit_code == 0


def assert_one_line(done, *words):
    assert done.returncode == 1
    (line,) = done.stderr.splitlines()
    assert all(word in line for word in words), line


def test_a_port_in_use_gets_one_line(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        assert_one_line(run("serve", "--port", port, data_dir=tmp_path), port, "in use", "--port")


def test_an_unwritable_folder_gets_one_line(tmp_path):
    (tmp_path / "file").touch()
    assert_one_line(run("serve", "--port=0", "--data-dir", tmp_path / "file/data"), "file/data")


def test_a_wrong_setting_gets_one_line(tmp_path):
    assert_one_line(run("worker", data_dir=tmp_path, max_files="many"), "FERNERY_MAX_FILES")


def test_copy_makes_a_folder_that_opens(tmp_path):
    source, backup = (Settings(data_dir=tmp_path / name) for name in ("source", "backup"))
    migrate(source)
    with Service(source) as service:
        service.descriptors.import_("mine", fernery.load("lbp-8-1").to_json())
    done = run("copy", backup.data_dir, data_dir=source.data_dir)
    assert done.returncode == 0 and "1 descriptors" in done.stdout, done.stderr
    with Service(backup) as service:
        assert service.descriptors.load("mine").bins == 256


def test_train_gives_what_python_gives_from_a_folder_or_an_archive(tmp_path):
    (tmp_path / "train.zip").write_bytes(sample_archive("train"))
    labels = [path.parent.name for path in sample_files("train")]
    expected = fernery.train(pixels("train"), labels, objective="gain", depth=5, patches=5000)
    for source in (TRAIN, tmp_path / "train.zip"):
        options = ["--objective=gain", "--depth=5", '--spec={"patches": 5000}']
        done = invoke("train", source, "-o", tmp_path / "tree.json", *options)
        assert done.exit_code == 0 and "100%" in done.stderr
        image = pixels("test")[0]
        learned = fernery.load(tmp_path / "tree.json")
        assert np.array_equal(learned.codes(image), expected.codes(image))


def test_encode_and_codes_give_what_python_gives(tmp_path):
    lbp = fernery.load("lbp-8-2")
    invoke("encode", "lbp-8-2", TEST, "-o", tmp_path / "all.NPZ", "--grid=2x2")
    with np.load(tmp_path / "all.NPZ") as found:
        assert np.array_equal(found["histograms"], lbp.histograms(pixels("test"), grid=2))
        assert [TEST / name for name in found["files"]] == sample_files("test")
    invoke("codes", "lbp-8-2", sample_files("test")[0], "-o", tmp_path / "map.png")
    assert np.array_equal(decode((tmp_path / "map.png").read_bytes()), lbp.codes(pixels("test")[0]))


def test_fit_then_predict(tmp_path):
    model = tmp_path / "textures.npz"
    invoke("fit", TRAIN, "-o", model, "--descriptor=lbp-8-2", "--method=nn-chi2", "--grid=1")
    answers = list(csv.DictReader(io.StringIO(invoke("predict", model, TEST).stdout)))
    assert [each["label"] for each in answers] == [p.parent.name for p in sample_files("test")]

    np.save(blank := tmp_path / "blank.npy", np.full((64, 64), 9, np.uint8))
    done = invoke("predict", model, sample_files("train")[0], blank, "--familiarity")
    assert [row["familiar"] for row in csv.DictReader(io.StringIO(done.stdout))] == [
        "true",
        "false",
    ]
    assert done.stderr.splitlines()[1:] == [
        "Unfamiliar: 'blank.npy' is unlike the training images."
    ]


@pytest.mark.parametrize("spec", [{"objective": "gain"}, {"thresholds": True, "patches": 300}])
def test_a_file_of_patches_gives_the_descriptor_that_python_does(spec, tmp_path):
    rng = np.random.default_rng(0)
    patches, labels = rng.integers(0, 4096, (900, 7, 7), np.uint16), rng.integers(0, 12, 900)
    np.savez(tmp_path / "patches.npz", patches=patches, labels=labels)
    invoke(
        "train", tmp_path / "patches.npz", "-o", tmp_path / "tree.json", "--spec", json.dumps(spec)
    )
    assert (tmp_path / "tree.json").read_bytes() == fernery.train(patches, labels, **spec).to_json()


def test_levels_on_the_command_line(tmp_path):
    image = pixels("test")[0]
    np.save(tmp_path / "deep.npy", np.rint(image * (4095 / 255)).astype(np.uint16))
    arguments = "codes", "lqp-5x5-256", tmp_path / "deep.npy", "-o", tmp_path / "codes.npy"
    assert "`levels`" in invoke(*arguments).stderr
    invoke(*arguments, "--levels=0-4095")
    assert np.array_equal(np.load(tmp_path / "codes.npy"), fernery.load("lqp-5x5-256").codes(image))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["train", TRAIN, "-o", "a.json", "--depth=40"], "depth"),
        (["train", TRAIN, "-o", "a.json", "--spec=[1"], "JSON"),
        (["train", TRAIN, "-o", "missing/a.json"], "missing"),
        (["encode", "lbp-9", TEST, "-o", "a.csv"], "lbp-8-1"),
        (["encode", "lbp-8-1", "nothing.png", "-o", "a.csv"], "nothing.png"),
        (["encode", "lbp-8-1", TEST, "-o", "a.png"], ".csv"),
        (["encode", "lbp-8-1", TEST, "-o", "a.csv", "--grid=200"], "brick-09.png"),
        (["copy"], "--to-database-url"),
    ],
)
def test_a_failure_names_its_cause_and_writes_nothing(tmp_path, monkeypatch, arguments, words):
    monkeypatch.chdir(tmp_path)
    done = invoke(*arguments)
    assert done.exit_code == 1 and words in done.stderr.splitlines()[-1]
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_the_demo_runs_apart_from_the_user_s_registry(tmp_path):
    done = run("demo", data_dir=tmp_path, database_url=f"sqlite:///{tmp_path}/mine.db")
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("curl ") == 6 and "12 of 12 are right" in done.stdout
    assert not list(tmp_path.iterdir())
