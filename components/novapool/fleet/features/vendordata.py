"""Data for every guest. A compute host writes it to config drives; the metadata API serves it."""

import json
from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import AfterValidator

from novapool.fleet.features.feature import Context, Feature, Need
from novapool.fleet.features.option import File, Mosk, Values, setting
from novapool.fleet.model import AFTER_SCHEME, CommaSeparated, matching

_PROVIDERS = "api.vendordata_providers"
_TARGETS = "api.vendordata_dynamic_targets"
_MOST_BYTES = 256 << 10


def _json(text: str) -> str:
    if len(text.encode(errors="replace")) > _MOST_BYTES:
        raise ValueError(f"must be at most {_MOST_BYTES >> 10} KiB, as it goes into a ConfigMap")
    try:
        json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"must be JSON, as text: {error}") from None
    return text


def _targets(mosk: Mosk) -> Any:
    dynamic = "DynamicJSON" in str(mosk.option(_PROVIDERS))
    return mosk.option(_TARGETS) if dynamic else None


Target = Annotated[
    str, matching(f"[A-Za-z0-9_.-]+@https?{AFTER_SCHEME}", "NAME@URL, without credentials")
]


class Vendordata(Feature):
    also_sets = (_PROVIDERS,)

    static: Annotated[str, AfterValidator(_json)] | None = setting(
        "api.vendordata_jsonfile_path",
        "The JSON text of `vendor_data.json`. It is no secret: every guest can read it.",
        write=lambda text: File("vendordata.json", text),
        read=lambda mosk: None,  # MOSK names a file, and does not hold it.
    )
    targets: Annotated[tuple[Target, ...], CommaSeparated] = setting(
        _TARGETS, "`NAME@URL` of each service to ask per guest.", default=(), read=_targets
    )
    authenticate: bool | None = setting(None, "Send the targets a token of Keystone's `user`.")
    failure_fatal: bool | None = setting(
        "api.vendordata_dynamic_failure_fatal", "Fail the boot if a target does not answer."
    )

    def options(self, pool: Context) -> Values:
        providers = ("StaticJSON", "DynamicJSON") if self.targets else None
        return {**super().options(pool), _PROVIDERS: providers}

    def accounts(self) -> Iterator[str]:
        if self.authenticate:
            yield "vendordata_dynamic_auth"

    def needs(self, pool: Context) -> Iterator[Need]:
        why = "the same vendordata as on config drives"
        if self.static:
            text = "Put the text of `vendordata.static` in `[api] vendordata_jsonfile_path`."
            yield Need(("metadata",), text)
        if self.targets:
            yield Need(("metadata",), why, _PROVIDERS, ("StaticJSON,DynamicJSON",))
            yield Need(("metadata",), why, _TARGETS, (",".join(self.targets),))
        if self.targets and self.authenticate:
            yield Need(("metadata",), "Give `[vendordata_dynamic_auth]` a Keystone user.")
