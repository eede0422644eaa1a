"""Tests on real nodes. Plain `pytest` leaves them out; `make test-nodes` runs them."""

import pytest


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """What was not run is not proven."""
    report = yield
    if report.skipped:
        report.outcome, report.longrepr = "failed", f"A skip is a failure here: {report.longrepr}"
    return report
