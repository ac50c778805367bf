import numpy as np
import pytest
from sqlalchemy import Column, String, Table, insert, select

from fernery.errors import ConflictError, NotFoundError
from fernery.service.backup import copy_registry
from fernery.store.tables import Base
from tests.service.helpers import (
    noise,
    opened,
    orphans,
    query,
    settings_in,
    stored_blobs,
    two_classes,
    uploads,
    work,
)
from tests.service.test_jobs import training


def test_a_backup_taken_while_serving_restores(service, settings, tmp_path):
    dataset = service.datasets.create("d", uploads(two_classes()))
    model = work(service, service.jobs.submit(training("done", trees=40))).result
    file = service.descriptors.export("done")
    unfinished = work(service, service.jobs.submit(training("half", trees=40)), range(1))

    def delete_everything(fraction, stage):
        if fraction == 0:
            service.jobs.delete(unfinished.id)
            service.datasets.delete("d")
            service.descriptors.delete("done")

    backup, restored = settings_in(tmp_path / "backup"), settings_in(tmp_path / "restored")
    report = copy_registry(settings, backup, delete_everything)
    assert (report.datasets, report.descriptors, report.jobs, report.blobs) == (1, 1, 2, 3)
    assert stored_blobs(settings) == set()
    assert copy_registry(backup, restored) == report

    with opened(restored) as again:
        assert (again.datasets.get("d"), again.descriptors.get("done")) == (dataset, model)
        assert np.array_equal(again.datasets.read_item("d", 1), noise([ord("a"), 0]))
        assert work(again, unfinished, range(1, 2)).status == "succeeded"
        assert again.descriptors.export("done") == again.descriptors.export("half") == file
    assert orphans(restored) == set()


def test_a_dataset_deleted_during_one_copy_is_left_out_of_the_next(service, settings, tmp_path):
    for name in ("gone", "kept"):
        service.datasets.create(name, uploads(two_classes()))
    second = settings_in(tmp_path / "second")

    def delete_and_copy(fraction, stage):
        if fraction == 0:
            service.datasets.delete("gone")  # the first copy still holds its pack
            copy_registry(settings, second)

    assert copy_registry(settings, settings_in(tmp_path / "first"), delete_and_copy).datasets == 2
    with opened(second) as copy:
        assert [dataset.name for dataset in copy.datasets.list().items] == ["kept"]
        assert np.array_equal(copy.datasets.read_item("kept", 1), noise([ord("a"), 0]))
    assert len(stored_blobs(second)) == 1


def test_a_new_table_is_copied_without_being_listed(service, settings, tmp_path):
    target = settings_in(tmp_path / "backup")
    notes = Table("notes", Base.metadata, Column("id", String, primary_key=True))
    try:
        with opened(target) as empty:
            for registry in (service, empty):
                notes.create(registry._storage.database.engine)
        with service._storage.write() as session:
            session.execute(insert(notes).values(id="a note"))
        copy_registry(settings, target)
        assert query(target, select(notes.c.id)) == ["a note"]
    finally:
        Base.metadata.remove(notes)


def test_an_interrupted_copy_leaves_the_target_empty(service, settings, tmp_path):
    for name in "de":
        service.datasets.create(name, uploads(two_classes()))

    def interrupt(fraction, stage):
        if fraction > 0:
            raise KeyboardInterrupt

    target = settings_in(tmp_path / "backup")
    with pytest.raises(KeyboardInterrupt):
        copy_registry(settings, target, interrupt)
    assert stored_blobs(target) == set()
    assert copy_registry(settings, target).datasets == 2


def test_a_copy_needs_a_source_and_an_empty_target(service, settings, tmp_path):
    service.datasets.create("d", uploads(two_classes()))
    with pytest.raises(ConflictError, match="not empty"):
        copy_registry(settings, settings)
    with pytest.raises(NotFoundError, match="no registry"):
        copy_registry(settings_in(tmp_path / "typo"), settings_in(tmp_path / "backup"))
    assert service.datasets.read_item("d", 1).shape == (24, 24)
