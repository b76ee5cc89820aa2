"""The GPU twin's account of its memory is true of the pools underneath."""

import numpy as np
import pytest

pytestmark = pytest.mark.gpu

MB = 1 << 20


def test_a_streamed_array_pins_its_own_size_once_until_it_is_released():
    from dask_gpulda.gpu import memory, pinned

    memory.release()
    array = np.arange(9 * MB, dtype=np.uint8)
    stored = memory.store(array, resident=False)
    assert np.array_equal(stored, array)
    view, address = stored[5:], stored.ctypes.data
    del stored
    assert not any(pinned._idle.values())
    del view
    assert [block.size for block in pinned._idle[9 * MB]] == [9 * MB]
    assert memory.store(array, resident=False).ctypes.data == address
    memory.release()
    assert not pinned._idle


def test_idle_memory_in_rmms_asynchronous_pool_is_free_up_to_its_limit(monkeypatch):
    import cupy

    from dask_gpulda.gpu import memory

    rmm = pytest.importorskip("rmm")
    pool = rmm.mr.CudaAsyncMemoryResource(initial_pool_size=512 * MB)
    held = rmm.DeviceBuffer(size=128 * MB, mr=pool)
    memory.release()
    monkeypatch.setattr(cupy.cuda.runtime, "memGetInfo", lambda: (0, 0))
    monkeypatch.setattr(memory, "_rmm_resources", lambda: [pool])
    assert memory.free_bytes() == pytest.approx(512 * MB - held.size, abs=64 * MB)

    limited = rmm.mr.LimitingResourceAdaptor(pool, allocation_limit=100 * MB)
    monkeypatch.setattr(memory, "_rmm_resources", lambda: [limited, pool])
    assert memory.free_bytes() == 100 * MB
