"""`export --like`: what a retrained model's monitor takes over from an earlier one."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from ..data._messages import say, warn
from ..monitor._backend.model_file import model_digest
from ..monitor._format.contents import MonitorFile
from ..monitor._format.errors import InputError
from ..monitor._format.knowledge import Knowledge
from ..monitor._format.tensor import Tensor
from ._calibration.request import Request
from ._model.identity import identity_of
from ._options import Options
from ._preprocessing.conventions import Overrides, Scaling
from ._settings import FLAGS, Settings, settings_of


class Earlier(NamedTuple):
    contents: MonitorFile[Any]
    settings: Settings

    @classmethod
    def of(cls, contents: MonitorFile[Any]) -> "Earlier":
        if (settings := settings_of(contents)) is None:
            raise InputError("the monitor of --like is too old to have a record of its settings: give its flags")
        return cls(contents, settings)

    def rebound(self, model: Path, given: Collection[str]) -> MonitorFile[Any]:
        """The same monitor, for a model that computes the same. `given` are the other keywords that were given."""
        own = self.contents.model
        if any(self.settings.get(key, "") != digest for key, digest in identity_of(model, own.external).items()):
            raise InputError(
                f"{model} differs from the earlier model in its graph, weights or classes: give DATA for a new fit"
            )
        for name in given:
            raise InputError(f"--{name.replace('_', '-')} needs a new fit: give DATA, or leave it out")
        say("the model differs only in its metadata, so the monitor needs no new fit")
        return replace(self.contents, model=own._replace(digest=model_digest(model, own.external)))

    def flags(self, given: Collection[str]) -> Settings:
        """The keywords to take over, where those that are `given` win."""
        given = {*given, *(() if set(given).isdisjoint(Request._fields) else Request._fields)}
        flags = {name: value for name, value in self.settings.items() if name in FLAGS}
        for flag in self.settings.get("calibrated_with", ()):
            warn(f"the earlier monitor was calibrated with {flag}, which does not carry over: run `plausi calibrate`")
        return {name: value for name, value in flags.items() if name not in given}

    def knowledge(self, names: str) -> Knowledge | None:
        """`names` is the digest of the class names that the new model states."""
        if names and self.settings.get("names", names) != names:
            say("this model names other classes than the earlier one, so their attributes do not carry over")
            return None
        return replace(self.contents.knowledge, subjects=())

    def overrides(self, given: Overrides, input: Tensor) -> Overrides:
        """The node prepares its images as before, unless the model takes another input or the flags say otherwise."""
        before = self.contents.model.preprocessing
        if given.function:
            return given
        if before.fingerprint:
            raise InputError("the monitor of --like was made with your own preprocessing: give --preprocess again")
        if before.input._replace(name="", slot=0) != input._replace(name="", slot=0):
            say("this model takes another input than the earlier one, so its preprocessing is worked out anew")
            return given
        mean, deviation = (three[::-1] if before.bgr else three for three in (before.mean, before.deviation))
        return given._replace(
            channels=given.channels or (None if input.extent[0] == 1 else "bgr" if before.bgr else "rgb"),
            scaling=given.scaling or Scaling("as before", before.divisor, mean, deviation),
            resize=given.resize or before.resize,
            geometry=given.geometry or tuple(before.geometry.facts().items()),
            equalise=bool(before.equalise) if given.equalise is None else given.equalise,
            equalise_order=given.equalise_order or before.equalise or None,
        )

    def for_adapting(self, options: Options) -> Options:
        """The options with which a classifier's earlier monitor was adapted, from those of the new export."""
        adapted = self.settings.get("adapted", {})
        request = Request.checked(*map(adapted.get, Request._fields))
        return replace(
            options, request=request, calibration=options.calibration if adapted.get("calibration") else None
        )
