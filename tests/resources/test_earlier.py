"""`up` knows from its record which hosts came after an earlier setting."""

from tests.fleets import host


def test_up_names_the_new_hosts_that_an_earlier_setting_does_not_fit(stack):
    settings = {"vcpu_type": "Westmere", "earlier": {"vcpu_type": "host-model"}}
    stack.declare({"a": host(), "b": host()}, settings).provide_hosts().up()
    with stack.edit() as fleet:
        fleet["hosts"]["c"] = host("sapphirerapids")
    assert stack.provide_hosts().preview().reported("earlier-too-wide") == {"c"}
