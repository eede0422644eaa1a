"""JSON Schemas of the fleet file and the hosts file, for editors.

pydantic describes the types that the models hold. These describe what a person may write: one item
for a list, a number for text, nothing for an empty mapping.
"""

from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from novapool.fleet import model
from novapool.fleet.hosts import Hosts
from novapool.fleet.schema import FleetFile, NotBlank

_DRAFT = "http://json-schema.org/draft-07/schema#"
_NULL = {"type": "null"}
_ANCHORS = {"^x-": {"description": "A place for YAML anchors."}}


def fleet_schema() -> dict[str, Any]:
    schema = _generate(FleetFile, "novapool fleet file")
    schema["properties"]["hosts"]["anyOf"][-1] = {"type": "string"}
    return {**schema, "patternProperties": _ANCHORS}


def hosts_schema() -> dict[str, Any]:
    schema = _generate(Hosts, "novapool hosts file")
    hosts, _ = schema.pop("anyOf")
    return {**schema, **hosts, "properties": {"hosts": hosts}, "patternProperties": _ANCHORS}


def _generate(kind: Any, title: str) -> dict[str, Any]:
    schema = TypeAdapter(kind).json_schema(
        schema_generator=_AsWritten, ref_template="#/definitions/{model}"
    )
    definitions = schema.pop("$defs")
    return {"$schema": _DRAFT, **schema, "title": title, "definitions": definitions}


class _AsWritten(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def str_schema(self, schema: core_schema.StringSchema) -> JsonSchemaValue:
        return {**super().str_schema(schema), "type": ["string", "number"]}

    def int_schema(self, schema: core_schema.IntSchema) -> JsonSchemaValue:
        return {
            **super().int_schema(schema),
            "type": ["integer", "string"],
            "pattern": "^-?[0-9]+$",
        }

    def float_schema(self, schema: core_schema.FloatSchema) -> JsonSchemaValue:
        pattern = r"^[0-9]*\.?[0-9]+$"
        return {**super().float_schema(schema), "type": ["number", "string"], "pattern": pattern}

    def bool_schema(self, schema: core_schema.BoolSchema) -> JsonSchemaValue:
        words = _in_any_case(["true", "false", "yes", "no", "on", "off"])
        return {"type": ["boolean", "string"], "pattern": words}

    def dict_schema(self, schema: core_schema.DictSchema) -> JsonSchemaValue:
        values = self.generate_inner(schema["values_schema"])
        keys = self.generate_inner(schema["keys_schema"])
        names = {"propertyNames": {"pattern": keys["pattern"]}} if "pattern" in keys else {}
        return {"type": "object", **names, "additionalProperties": values}

    def function_before_schema(
        self, schema: core_schema.BeforeValidatorFunctionSchema
    ) -> JsonSchemaValue:
        inner, function = self.generate_inner(schema["schema"]), schema["function"]["function"]
        if function is model.OrEmpty.func:
            return {"anyOf": [inner, _NULL]}
        if function is NotBlank.func:
            return {"anyOf": [each for each in inner["anyOf"] if each != _NULL]}
        if function is model.LabelValues.func:
            values: JsonSchemaValue = {"type": ["string", "number", "boolean", "null"]}
            if "anyOf" in inner["additionalProperties"]:
                values = {"anyOf": [values, {"type": "array", "items": values}]}
            return {"type": ["object", "null"], "additionalProperties": values}
        if function is model.OneOrMore.func:
            return {"anyOf": [inner, inner["items"], _NULL]}
        if function is model.CommaSeparated.func:
            commas = {"type": "string", "pattern": r",|^\s*$"}
            item = {"anyOf": [inner["items"], commas]}
            return {"anyOf": [{**inner, "items": item}, *item["anyOf"], _NULL]}
        if function is model.Numeric.func:
            numbers = inner.get("enum") or [inner["const"]]
            return {"enum": [*numbers, *map(str, numbers)]}
        if function is model.AnyCase.func:
            return {"anyOf": [inner, {"type": "string", "pattern": _in_any_case(inner["enum"])}]}
        raise TypeError(f"no JSON Schema says what {function} accepts")


def _in_any_case(words: list[str]) -> str:
    spelt = ("".join(f"[{c.upper()}{c}]" if c.isalpha() else c for c in word) for word in words)
    return f"^(?:{'|'.join(spelt)})$"
