import dataclasses

from novapool.cloud.project import Message, Preview
from novapool.fleet import Location
from novapool.report.preview import preview_report
from novapool.rules.model import Finding, Severity

HOSTS = tuple(f"h{n:02}" for n in range(70))
DRAIN = Finding("host-undrainable", Severity.WARNING, "a", HOSTS, (), "Do b.", Location("f", 3))
STARTUP = Finding("cpu-startup", Severity.ERROR, "pool p: c", ("h01",), location=Location("f", 9))


def from_program(finding):
    return Message("warning", "", finding.describe(most=None, severity=False), [finding])


def from_pack(finding, severity):
    finding = dataclasses.replace(finding, location=None, message="in other words")
    return Message(severity, finding.rule, finding.describe(most=50, severity=False), [finding])


def report(*shown, **parts):
    made = preview_report(Preview(False, **parts), False, shown)
    return made.summary[0], {each.title: each.items for each in made.sections if each.items}


def test_a_warning_of_the_program_and_the_pack_is_shown_once():
    parts = {"diagnostics": [from_program(DRAIN)], "violations": [from_pack(DRAIN, "warning")]}
    ((item,),) = report(**parts)[1].values()
    assert item.text == "`host-undrainable` a"
    assert tuple(item.details) == (
        f"hosts: {', '.join(HOSTS[:5])} and 65 more",
        "at: f:3",
        "remedy: Do b.",
    )
    assert report(DRAIN, **parts)[1] == {}


def test_a_mandatory_violation_is_named_first_and_never_left_out():
    summary, sections = report(DRAIN, violations=[from_pack(DRAIN, "error")])
    assert summary == "The preview failed. Policies broken: `host-undrainable`."
    assert [each.tag for each in sections["Policy violations"]] == ["error"]


def test_an_error_is_left_out_only_if_the_impact_has_it_as_an_error():
    refusal = dataclasses.replace(STARTUP, rule="guard-zone")
    text = f"novapool found 2 errors:\n{STARTUP}\n{refusal}"
    warned = dataclasses.replace(refusal, severity=Severity.WARNING)
    summary, sections = report(
        STARTUP, warned, diagnostics=[Message("error", "", text, [STARTUP, refusal])]
    )
    assert summary.endswith("Errors: `cpu-startup`, `guard-zone`.")
    assert [each.text for each in sections["Errors from Pulumi"]] == ["`guard-zone` pool p: c"]


def test_a_providers_error_is_kept_whole():
    errors = [Message("error", name, "refused:\n  * quota") for name in "ab"]
    (item,) = report(diagnostics=errors)[1]["Errors from Pulumi"]
    assert (item.text, item.details) == ("`a`, `b` refused:", ("* quota",))
