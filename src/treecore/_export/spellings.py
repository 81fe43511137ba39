"""The Unicode spellings of labels, for targets that can neither normalize nor fold text."""

import itertools
import unicodedata
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache

from treecore._data.matching import fold_case

# The only characters that normalize to ASCII.
_ASCII_EQUIVALENTS = {"K": ["\u212a"], ";": ["\u037e"], "`": ["\u1fef"]}
_CODE_POINT_LIMIT = 0x30000  # no later character has a decomposition
_MAX_CLUSTER_LENGTH = 6  # the number of spellings grows with the factorial of the length


def split_clusters(label: str) -> list[str]:
    """Split composed text into characters, each with the combining marks that follow it."""
    if label.isascii():
        return list(label)
    clusters: list[str] = []
    for character in label:
        if clusters and unicodedata.combining(character):
            clusters[-1] += character
        else:
            clusters.append(character)
    return clusters


def get_case_variants(character: str) -> list[str]:
    """Return the characters that `fold_case` maps to the folded `character`."""
    upper = character.upper()
    has_capital = len(upper) == 1 and upper != character and fold_case(upper) == character
    return [character, upper] if has_capital else [character]


@lru_cache(maxsize=4096)
def get_spellings(cluster: str, *, ignore_case: bool) -> dict[str, str]:
    """Map each spelling of `cluster` to its composed form.

    With `ignore_case`, `cluster` must be folded, and its case variants are included.
    """
    variants = itertools.product(*map(get_case_variants, cluster)) if ignore_case else [cluster]
    return {
        spelling: unicodedata.normalize("NFC", spelling)
        for variant in variants
        for spelling in _list_equivalents("".join(variant))
    }


def get_compositions(labels: Iterable[str]) -> list[tuple[str, str]]:
    """Return the replacements that compose any spelling of the folded `labels`, in order."""
    clusters = {cluster for label in labels for cluster in split_clusters(label)}
    pairs = {
        (spelling, composed)
        for cluster in clusters
        for spelling, composed in get_spellings(cluster, ignore_case=True).items()
        if spelling != composed
    }
    return sorted(pairs, key=lambda pair: (-len(pair[0]), pair))


def _list_equivalents(cluster: str) -> list[str]:
    if cluster.isascii():
        return [cluster, *_ASCII_EQUIVALENTS.get(cluster, [])]
    decomposed = unicodedata.normalize("NFD", cluster)
    if len(decomposed) > _MAX_CLUSTER_LENGTH:
        raise ValueError(
            f"A category contains {cluster!a}, which has more than {_MAX_CLUSTER_LENGTH - 1} "
            "combining marks. List its column in categorical_features and refit."
        )
    candidates = {
        spelling
        for order in set(itertools.permutations(decomposed))
        if unicodedata.normalize("NFD", "".join(order)) == decomposed
        for spelling in _compose_substrings("".join(order))
    }
    return sorted(candidates)


def _compose_substrings(text: str) -> Iterator[str]:
    """Yield every string that gives `text` when each of its characters is decomposed."""
    if not text:
        yield ""
    for length in range(1, len(text) + 1):
        prefix = text[:length]
        characters = [prefix] * (length == 1) + _get_precomposed().get(prefix, [])
        for character, suffix in itertools.product(characters, _compose_substrings(text[length:])):
            yield character + suffix


@cache
def _get_precomposed() -> dict[str, list[str]]:
    """Map each canonical decomposition to the characters that have it."""
    characters: dict[str, list[str]] = {}
    for start in range(0, _CODE_POINT_LIMIT, 256):
        block = "".join(map(chr, range(start, start + 256)))
        if unicodedata.is_normalized("NFD", block):
            continue
        for character in block:
            if (decomposed := unicodedata.normalize("NFD", character)) != character:
                characters.setdefault(decomposed, []).append(character)
    return characters
