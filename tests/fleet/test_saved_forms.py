import json

import pytest

from novapool.fleet.document import parse_documents
from tests.fleet.files import FLEET, HEAD, load, problems

DATA = parse_documents(FLEET, "fleet.yaml")[0].data
FORMS = {
    "bom": FLEET.encode("utf-8-sig"),
    "utf-16": FLEET.encode("utf-16"),
    "utf-16 without a mark": FLEET.encode("utf-16-be"),
    "crlf": FLEET.replace("\n", "\r\n"),
    "cr": FLEET.replace("\n", "\r"),
    "no last line end": FLEET.rstrip(),
    "document markers": f"---\n{FLEET}...\n---\n",
    "no-break spaces": FLEET.replace(" ", "\xa0"),
    "code name": FLEET.replace("2025.1", "Epoxy"),
    "list of one": FLEET.replace("EPYC-Rome", "[EPYC-Rome]"),
    "json": json.dumps(DATA, separators=(",", ":")),
    "json with tabs": "\t" + json.dumps(DATA, indent="\t"),
    "json with escaped slashes": json.dumps(DATA).replace("/", "\\/"),
    "json with colons on the next line": json.dumps(DATA, separators=(",", "\n:")),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_saved_form_reads_like_the_clean_file(tmp_path, form):
    assert load(tmp_path, FORMS[form]).spec == load(tmp_path, FLEET).spec


def test_unquoted_scalars_stay_as_typed(tmp_path):
    host = load(tmp_path, FLEET.replace('"true"', "no, rack: 010, spare: ")).hosts["cmp-1"]
    assert (host.versions.qemu, host.versions.microcode) == ("8.10", "0x830107a")
    assert host.labels == {"processor": "amd-epyc", "fast": "no", "rack": "010", "spare": ""}


def test_json_escapes_that_yaml_lacks_keep_their_meaning():
    data = {"emoji": '\U0001f9ca "iced" \\ \x7f \u2028', "k" * 2000: "// no comment", "last": "x"}
    (document,) = parse_documents(json.dumps(data, indent="\t"), "file")
    assert document.data == data


def test_json_keeps_its_lines(tmp_path):
    text = json.dumps({"version": 1, "openstack_release": "zed", "hosts": [1]}, indent="\t")
    assert problems(tmp_path, text) == ["fleet.yaml:4: hosts: must be a mapping"]


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        (f"```yaml\n{FLEET}```\n", 1, "remove the lines of the Markdown fence"),
        ("// the fleet\n" + json.dumps(DATA, indent=2), 1, "remove the comment"),
        (json.dumps(DATA, indent=2).replace("\n", "\n// the fleet\n", 1), 2, "remove the comment"),
        ('{"version": 1,\n"hosts": {', 2, "the JSON is malformed or cut short"),
    ],
    ids=["fence", "comment above json", "comment in json", "json cut short"],
)
def test_a_form_that_is_not_read_is_named(tmp_path, text, line, cause):
    (problem,) = problems(tmp_path, text)
    assert problem.startswith(f"fleet.yaml:{line}: ")
    assert cause in problem


def test_json_values_in_a_row_are_a_stream():
    documents = parse_documents('{\n "a": 8.10\n}\n{\n "b": [true, null]\n}\n', "file")
    assert [each.data for each in documents] == [{"a": "8.10"}, {"b": ["true", None]}]


def test_own_keys_beat_merged_ones_and_the_first_merge_beats_the_second(tmp_path):
    fleet = load(
        tmp_path,
        HEAD + "x-a: &a {room: a, row: a}\nx-b: &b {room: b, row: b, rack: b}\n"
        "hosts:\n  one:\n    labels: {row: own, <<: [*a, *b]}\n",
    )
    assert fleet.hosts["one"].labels == {"room": "a", "row": "own", "rack": "b"}
    assert fleet.locate("hosts", "one", "labels", "rack").line == 4


def test_lines_are_counted_in_the_file_as_saved(tmp_path):
    text = f"\n---\n{HEAD}hosts: {{}}\nzone: x\n".replace("\n", "\r\n")
    assert problems(tmp_path, text.encode("utf-16"))[0].startswith("fleet.yaml:6: zone:")
