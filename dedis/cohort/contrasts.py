"""The contrasts that we know by name."""

MASK, LABELS, OTHER = "mask", "seg", "other"

ALIASES = {
    "t1": ("t1w", "t1n", "mprage", "spgr"),
    "t1ce": ("t1c", "t1gd", "t1post", "t1wce", "t1gad"),
    "t2": ("t2w",),
    "t2star": ("t2starw",),
    "flair": ("t2f", "t2flair"),
    "pd": ("pdw",),
    "dwi": (),
    "adc": (),
    "swi": (),
    "ct": (),
    MASK: ("brainmask", "masks"),
    LABELS: ("dseg", "ot", "lesion", "lesions", "label", "labels", "msk", "segmentation"),
}
_CANONICAL = {alias: name for name, aliases in ALIASES.items() for alias in (name, *aliases)}


def canonical(name: str) -> str:
    """The usual name of a contrast: ``T1w`` is ``t1``. Other names are only put in lower case."""
    name = name.strip().lower()
    return _CANONICAL.get(name, name)
