import gc


def pytest_collection_finish():
    # What has been imported stays, so the collector need not go through it again and again.
    gc.freeze()
    gc.set_threshold(20_000)
