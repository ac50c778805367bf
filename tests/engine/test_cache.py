from concurrent.futures import ThreadPoolExecutor

import numpy as np

from fernery.engine.cache import KeyedFiles
from fernery.engine.jit import kernel


def doubled(values):
    return values[0] * 2


def test_a_kernel_is_loaded_and_not_compiled_again():
    inputs = np.array([3]), np.array([1.25])
    assert [kernel(doubled)(values) for values in inputs] == [6, 2.5]
    again = kernel(doubled)
    assert [again(values) for values in inputs] == [6, 2.5]
    assert (again.stats.cache_hits.total(), again.stats.cache_misses.total()) == (2, 0)


def test_forms_that_are_saved_at_once_keep_their_keys(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda key: KeyedFiles(tmp_path, doubled).save(key, -key), range(64)))
    assert [KeyedFiles(tmp_path, doubled).load(key) for key in range(64)] == list(range(0, -64, -1))


def test_a_cut_off_file_or_a_lost_folder_is_only_a_miss(tmp_path):
    files = KeyedFiles(tmp_path, doubled)
    files.save("key", "code" * 100)
    (saved,) = tmp_path.iterdir()
    saved.write_bytes(saved.read_bytes()[:50])
    assert files.load("key") is None
    lost = KeyedFiles(tmp_path / "lost", doubled)
    lost.save("key", "code")
    assert lost.load("key") is None
