"""One visit of a completed study: its files are made aside, and then moved in together under a record."""

import json
import shutil
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

from ...cohort import Subject
from ...cohort.derivatives import file_name, grid_keys
from ...cohort.names import LABELS, MASK
from ...errors import InputError
from ...model.screening import Notes
from ...model.study import Study
from ...reporting import pictures
from ...runtime.checkpoint import fingerprint
from ...runtime.outputs import Claim, digest, write
from ...scans import volume
from ...scans.prepare import Preparation, Visit
from ..delivery import Delivery, motion_of, stored_model
from .layout import Layout
from .records import INCOMPLETE, Record, Records


class Order(NamedTuple):
    """What is to be delivered for a visit."""

    subject: Subject
    stamp: str
    notes: Notes
    models: Mapping[str, Path]
    """For the gaps that have one."""
    unfilled: Mapping[str, str]
    """For the others, why not."""


@dataclass
class Visits:
    """Delivers visits into `folder`. It goes to workers as it is."""

    folder: Path
    layout: Layout
    contrasts: list[str]
    masks: bool

    def _own(self, subject: Subject) -> list[str]:
        return [contrast for contrast in (*self.contrasts, *[MASK] * self.masks, LABELS) if contrast in subject.files]

    def stamp(self, subject: Subject) -> str:
        files = [path for contrast in self._own(subject) for path in subject.files[contrast] if path.exists()]
        return fingerprint(files, self._own(subject), subject.person, self.layout)

    def _staged(self, study: Study, subject: Subject) -> Path:
        return study.folder / "staged" / file_name(subject.name)

    def stage(self, study: Study, subject: Subject, preparation: Preparation, visit: Visit) -> None:
        """Put the acquired scans, the mask and the labels aside, each on the first scan's grid."""
        names, root = self._own(subject), self._staged(study, subject)
        details = {name: {"Motion": motion_of(scan)} for name, scan in zip(names, visit.scans)}
        heads = [scan.foreground.is_head and preparation.mask is None for scan in preparation.scans]
        for i, (name, image) in enumerate(zip(names, preparation.images(), strict=True)):
            source, where = subject.file(name), (subject, names[0], name, "registered")
            for path in (paths := [root / self.layout.image(*where), root / self.layout.sidecar(*where)]):
                path.parent.mkdir(parents=True, exist_ok=True)
            if image is None:
                shutil.copyfile(source, paths[0])
            else:
                volume.write(image, paths[0])
            kind = {"SkullStripped": not heads[i]} if i < len(heads) else {"Type": "Brain"} if name == MASK else {}
            described = {"Synthetic": False, "SourceFiles": [str(source)]} | kind | details.get(name, {})
            write(paths[1], json.dumps(described | grid_keys(paths[0], subject.file(names[0])), indent=2))

    def _synthesize(self, study: Study, order: Order, path: Path) -> tuple[Path, dict[str, Any]]:
        """The image's path, and what the record has of it."""
        subject, model = order.subject, stored_model(path, version := digest(path))
        sources, files = order.notes.indices(model.sources), [subject.file(contrast) for contrast in model.sources]
        model.profile.check_names(files, model.sources)
        made = model.apply(visit := study.visit(subject), sources, False, model.method.has_error_bars)
        root, where = self._staged(study, subject), (subject, order.notes.contrasts[0], model.target)
        image, sidecar = self.layout.image(*where, "synthetic"), self.layout.sidecar(*where, "synthetic")
        bars = None if made.half_width is None else self.layout.image(*where, "uncertainty")
        origin = {"File": path.relative_to(self.folder).as_posix(), "SHA256": version, "Method": model.method.name}
        delivery = Delivery(root / image, bars and root / bars, root / sidecar, order.stamp)
        details = delivery.write(made, files, [visit.scans[i] for i in sources], origin)

        film, shown = (
            f"figures/{file_name(f'{subject.name}_{model.target}')}.jpg",
            [visit.scans[i].data * visit.mask for i in sources],
        )
        content, frames = pictures.film(shown, made.values, made.half_width, visit.frame.spacing)
        (root / film).parent.mkdir(exist_ok=True)
        write(root / film, content)
        return image, {
            "sources": model.sources,
            "model": version,
            "uncertainty": bars and bars.as_posix(),
            "width": 0 if made.half_width is None else float(made.half_width.sum() / made.values.sum()),
            "warning": details.get("Warning", ""),
            "film": film,
            "frames": frames,
        }

    def deliver(self, study: Study, right: Claim, order: Order) -> Record:
        subject, root = order.subject, self._staged(study, order.subject)
        record = Record(order.stamp, subject.person, asdict(order.notes), unfilled=dict(order.unfilled))
        images = {
            name: self.layout.image(subject, order.notes.contrasts[0], name, "registered")
            for name in self._own(subject)
        }
        for target, model in order.models.items():
            try:
                images[target], record.synthetic[target] = self._synthesize(study, order, model)
            except InputError as error:
                record.unfilled[target] = str(error)

        def placed(path: Path) -> str:
            aside = record.unfilled and self.layout.is_strict and path.parts[0] not in ("extras", "figures")
            return Path(INCOMPLETE if aside else "", path).as_posix()

        record.images = {name: placed(path) for name, path in images.items()}
        staged = {placed(path.relative_to(root)): path for path in root.rglob("*") if path.is_file()}
        Records(self.folder).replace(subject.name, record, staged, right)
        return record
