"""What the preview's comment makes of violations that repeat, or that come without findings."""

from novapool.cloud.project import Message, Preview
from novapool.report.preview import preview_report
from novapool.rules.outcomes import API


def test_a_violation_without_findings_is_named_by_its_policy():
    violations = [Message("error", "nova-state", "[secret] keeps no state")]

    report = preview_report(Preview(False, violations=violations), settled=False)

    assert report.summary == ["The preview failed. Policies broken: `nova-state`."]


def test_a_finding_that_is_reported_twice_is_shown_once():
    said = Message("error", "", "away", [API("away")])

    report = preview_report(Preview(False, diagnostics=[said, said]), settled=False)

    assert [item.text for section in report.sections for item in section.items] == ["`api` away"]
