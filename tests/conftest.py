import gc

from novapool.fleet.schema import FleetFile


def pytest_collection_finish():
    # A command loads one fleet and builds the validator for it. The tests load thousands.
    FleetFile.model_rebuild()
    # What has been imported stays, so the collector need not go through it again and again.
    gc.freeze()
    gc.set_threshold(20_000)
