"""The complexes and genera that a task's classes belong to."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

from mozzie.tables.spelling import plain

type Taxa = dict[str, tuple[str, ...]]  # each with its classes

COMPLEXES = {
    name: tuple(f"{name.split()[0]} {epithet}" for epithet in epithets.split())
    for name, epithets in {
        "Anopheles gambiae complex": "gambiae amharicus arabiensis bwambae coluzzii fontenillei melas merus "
        "quadriannulatus",
        "Anopheles funestus group": "funestus aruni brucei confusus fuscivenosus leesoni parensis rivulorum vaneedeni",
        "Anopheles maculipennis complex": "maculipennis atroparvus beklemishevi daciae labranchiae martinius melanoon "
        "messeae persiensis sacharovi",
        "Anopheles punctulatus group": "punctulatus farauti hinesorum koliensis",
        "Anopheles dirus complex": "dirus baimaii cracens elegans nemophilous scanloni takasagoensis",
        "Anopheles minimus complex": "minimus harrisoni yaeyamaensis",
        "Culex pipiens complex": "pipiens australicus globocoxitus molestus pallens quinquefasciatus",
        "Culex vishnui subgroup": "vishnui pseudovishnui tritaeniorhynchus",
    }.items()
}
_MOSQUITO_GENERA = {
    **{"ae": "Aedes", "an": "Anopheles", "ar": "Armigeres", "cq": "Coquillettidia", "cs": "Culiseta", "cx": "Culex"},
    **{"hg": "Haemagogus", "ma": "Mansonia", "oc": "Ochlerotatus", "ps": "Psorophora", "sa": "Sabethes"},
    **{"tx": "Toxorhynchites", "ur": "Uranotaenia", "wy": "Wyeomyia"},
}
_BINOMIAL = re.compile(r"(?!Species|Various|Miscellaneous|(Fem|M)ales)[A-Z][a-z]{2,}(a|us|um|is|es|[eiy]x) [a-z]{3,}")


def genus_of(name: str, *, any_genus: bool = True) -> str | None:
    """From a Latin name. Without `any_genus` only mosquitoes count, as `Malaria positive` looks Latin too."""
    first, *rest = _words(name)
    if first.capitalize() in _MOSQUITO_GENERA.values():
        return first.capitalize()
    if rest and first.lower() in _MOSQUITO_GENERA:
        return _MOSQUITO_GENERA[first.lower()]
    return first if any_genus and _BINOMIAL.match(" ".join([first, *rest])) else None


def genera_of(task: str, classes: Sequence[str]) -> Taxa:
    genera = defaultdict(list)
    for name in classes:
        if genus := genus_of(name, any_genus=task == "species"):
            genera[genus].append(name)
    return {genus: tuple(own) for genus, own in genera.items()}


def complexes_of(classes: Sequence[str], given: Mapping[str, Sequence[str]]) -> Taxa:
    """`given` adds to the usual complexes, or replaces those of the same name."""
    found = {name: members(classes, [name, *listed]) for name, listed in (COMPLEXES | dict(given)).items() if listed}
    return {name: own for name, own in found.items() if len(own) > 1}


def members(classes: Sequence[str], names: Sequence[str]) -> tuple[str, ...]:
    """The classes that are one of the species, however the genus is shortened and whatever follows, such as `s.s.`"""
    wanted = {key for name in names for key in (plain(name), _species_key(name))}
    return tuple(name for name in classes if {plain(name), _species_key(name)} & wanted)


def _species_key(name: str) -> str:
    genus = genus_of(name, any_genus=False)
    return plain(" ".join([genus, *_words(name)[1:2]]) if genus else name)


def _words(name: str) -> list[str]:
    return re.findall(r"[^\s_.\-]+", name) or [name]
