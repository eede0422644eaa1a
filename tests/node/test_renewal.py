"""The container that asks for certificates, against a stand-in for cert-manager's API."""

import base64
import json
from http.server import BaseHTTPRequestHandler

import pytest
from cryptography import x509

from novapool.node import layout
from novapool.render import render_pool
from tests.node.api import serve
from tests.node.authority import ADDRESS, CLIENT, SERVER, Authority
from tests.node.sandbox import wait_until
from tests.render.fleets import SMALL, plan_of

CA = Authority()
REQUESTS = "/apis/cert-manager.io/v1/namespaces/fleet/certificaterequests"
CERTIFICATE = f"{layout.ISSUED}/tls.crt"


def signed(request, signer=CA, root=CA.pem, seconds=3600, usages=(SERVER, CLIENT)):
    csr = x509.load_pem_x509_csr(base64.b64decode(request["spec"]["request"]))
    extensions = [*(each.value for each in csr.extensions), x509.ExtendedKeyUsage(usages)]
    chain = signer.sign(csr.subject, csr.public_key(), extensions, seconds)
    fields = {"certificate": chain + ("" if signer is CA else signer.pem), "ca": root}
    return {key: base64.b64encode(text.encode()).decode() for key, text in fields.items()}


def denied(_):
    return {"conditions": [{"type": "Denied", "status": "True", "message": "by policy"}]}


class Renewal:
    def __init__(self, box):
        self.box, self.answer, self.requests, self.deleted = box, signed, [], []
        settings = {"libvirt/certificates/cert_manager": {"lifetime_hours": 48}}
        box.install(render_pool(plan_of(SMALL, settings), "default"))
        box.keep_steps("renewal", "renewed")
        box.write(layout.ADDRESS, ADDRESS)
        box.write(layout.SERVICE, "Cmp-2.example.net")
        box.environment |= {"POD_NAMESPACE": "fleet", "POD_NAME": "pod", "POD_UID": "its-uid"}
        outer = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                assert self.path == REQUESTS
                outer.requests.append(
                    json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                )
                self.reply({"metadata": {"name": str(len(outer.requests) - 1)}})

            def do_GET(self):
                request = outer.requests[int(self.path.removeprefix(f"{REQUESTS}/"))]
                self.reply({"status": outer.answer(request)})

            def do_DELETE(self):
                outer.deleted.append(self.path)
                self.reply({})

            def reply(self, body):
                self.send_response(200)
                self.end_headers()
                self.wfile.write(json.dumps(body).encode())

        serve(box, Handler)

    def start(self):
        """A new pod."""
        self.box.path(layout.GOOD_UNTIL).unlink(missing_ok=True)
        return self.box.start(self.box.phase("renew-certificate", patience=0.02), log="/log")

    def says(self, text):
        wait_until(lambda: text in self.box.read("/log"))

    def probe(self):
        return self.box.run(self.box.phase("ready")).stderr

    def covers(self):
        issued = x509.load_pem_x509_certificate(self.box.read(CERTIFICATE).encode())
        names = issued.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        return [str(name.value) for name in names]


@pytest.fixture
def renewal(box):
    return Renewal(box)


def test_a_node_keeps_its_certificate_until_its_address_changes(box, renewal):
    assert "has not been issued yet" in renewal.probe()
    pod = renewal.start()
    renewal.says("got a certificate")
    assert renewal.covers() == ["node-2", "cmp-2.example.net", ADDRESS]
    assert renewal.probe() == ""
    (request,) = renewal.requests
    assert request["spec"]["duration"] == "172800s"
    assert request["spec"]["issuerRef"]["name"] == "novapool-migration-ca"
    assert request["metadata"]["ownerReferences"][0]["uid"] == "its-uid"
    for name in ("tls.key", "issued.json"):
        assert box.path(f"{layout.ISSUED}/{name}").stat().st_mode & 0o777 == 0o600
    pod.terminate()
    assert pod.wait() == 0

    pod = renewal.start()
    wait_until(box.path(layout.GOOD_UNTIL).exists)
    pod.terminate()
    assert (pod.wait(), len(renewal.requests)) == (0, 1)

    box.write(layout.ADDRESS, "2001:db8::7")
    renewal.start()
    renewal.says("got a certificate")
    assert renewal.covers()[-1] == "2001:db8::7"


def age(box, used):
    """As if this share of the certificate's life were over."""
    record = json.loads(box.read(f"{layout.ISSUED}/issued.json"))
    shift = (record["expires"] - record["received"]) * used
    moved = {key: record[key] - shift for key in ("received", "expires")}
    box.write("/record", json.dumps(record | moved)).replace(
        box.path(f"{layout.ISSUED}/issued.json")
    )


def test_half_way_it_is_renewed_with_a_new_key(box, renewal):
    renewal.start()
    renewal.says("got a certificate")
    key = box.read(f"{layout.ISSUED}/tls.key")
    age(box, 0.51)
    renewal.says("half of the last one's life")
    wait_until(lambda: box.read(f"{layout.ISSUED}/tls.key") != key)


def test_a_failing_renewal_keeps_the_certificate_and_shows_in_time(box, renewal):
    renewal.start()
    renewal.says("got a certificate")
    certificate, renewal.answer = box.read(CERTIFICATE), denied
    age(box, 0.51)
    renewal.says("was denied: by policy")
    assert renewal.deleted[0] == f"{REQUESTS}/1"
    assert renewal.probe() == ""

    age(box, 0.2)

    wait_until(lambda: "overdue for renewal" in renewal.probe())
    assert box.read(CERTIFICATE) == certificate
    renewal.answer = signed
    wait_until(lambda: box.read(CERTIFICATE) != certificate)


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (lambda _: {}, "is not approved; is cert-manager running?"),
        (lambda _: {"certificate": "AAAA"}, "holds no certificate"),
        (lambda request: signed(request, root=""), "the issuer names no CA"),
        (lambda request: signed(request, usages=[SERVER]), "certificate purpose"),
    ],
)
def test_a_useless_answer_is_explained_and_not_stored(box, renewal, answer, message):
    renewal.answer = answer
    renewal.start()
    renewal.says(message)
    assert not box.path(CERTIFICATE).exists()


def test_intermediates_and_further_cas_are_trusted_without_a_new_request(box, renewal):
    middle, other = Authority("middle", CA), Authority("other")
    renewal.answer = lambda request: signed(request, middle)
    renewal.start()
    renewal.says("got a certificate")
    assert box.read(f"{layout.ISSUED}/ca.crt") == middle.pem + CA.pem

    box.write(f"{layout.TRUSTED}/ca.crt", CA.pem + other.pem)

    wait_until(lambda: box.read(f"{layout.ISSUED}/ca.crt") == middle.pem + CA.pem + other.pem)
    assert len(renewal.requests) == 1
