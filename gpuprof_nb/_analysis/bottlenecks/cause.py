"""One reason why a kernel is slow."""

from dataclasses import dataclass

from gpuprof_nb._model.units import number


@dataclass(frozen=True)
class Cause:
    kind: str
    """That of its finding."""
    title: str
    """It follows the kernel's name."""
    evidence: str
    advice: str
    kept: float | None = None
    """An estimate of the share of its time that would remain once it is mended."""

    @property
    def estimate(self) -> str:
        return estimate_of(self.kept)


def estimate_of(kept: float | None) -> str:
    if kept is None:
        return ""
    return f"Estimated speed-up: {number(float(f'{1 / kept:.2g}'))} times."
