"""How often an unchanged eye is said to have progressed, and how often an eye with new lesions is."""

from dataclasses import replace

from benchmarks.pairs import VIEWS, repeats
from benchmarks.samples import Bench, share
from pipeline.comparison import compare
from pipeline.comparison.lesions import LesionChange, OutlinedPhoto, compare_lesions
from pipeline.results import Result

_MANY = 10  # lesions in the retina that both photos show


def outlined(result: Result) -> OutlinedPhoto | None:
    if not (result.signature and result.retinopathy and result.size):
        return None
    outlines = {region: lesions.outlines for region, lesions in result.retinopathy.regions.items()}
    return OutlinedPhoto(result.signature, result.size, outlines)


def trials(first: OutlinedPhoto, second: OutlinedPhoto) -> list[LesionChange | None]:
    """As they are; and as if the first had been clear."""
    pairs = {(0, 0): compare(first.signature, second.signature)}
    clear = replace(first, outlines=dict.fromkeys(first.outlines, ()))
    return [compare_lesions([earlier], [second], pairs) for earlier in (first, clear)]


if __name__ == "__main__":
    bench = Bench(__doc__, list(VIEWS))
    for part in bench.parts:
        eyes = [[outlined(bench.analyse(sample)) for sample in photos[:2]] for photos in repeats(bench, part)]
        found = [trials(a, b) for eye in eyes for a, b in (eye, eye[::-1]) if a and b]
        both = [(same, new) for same, new in found if same and new]
        sick = [(same, new) for same, new in both if sum(each.new_count for each in new.classes.values()) >= _MANY]
        print(f"{part}: {len(both)} of {2 * len(eyes)} compared, each eye's first two photos in both orders")
        print(f"  unchanged, called progressed: {share(same.progressed for same, _ in both)}; target 2 %")
        print(f"  of those with {_MANY} lesions or more: {share(same.progressed for same, _ in sick)}")
        print(f"  the same, had the first been clear: {share(new.progressed for _, new in sick)}")
