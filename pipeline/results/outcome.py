"""How a batch went."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from busnet.pipeline.results.names import readable
from busnet.transforms.reading.names import count_by_ending

_FAILURES_SHOWN = 20


@dataclass(frozen=True)
class Outcome:
    """Counts of a finished batch, its failures, and where its files are."""

    #: Scans with a mask, including the `reused` ones that an earlier run had done.
    segmented: int
    reused: int
    with_lesions: int
    lesions: int
    #: Sound files that hold no ultrasound picture, and those of `other_kinds`.
    skipped: int
    #: Files in a format that is not read, such as videos.
    other_kinds: list[Path]
    #: (input, cause)
    failures: list[tuple[str, str]]
    #: "masks", and the path of each overview by its usual name, such as "results.json".
    files: dict[str, Path]
    #: What happened to, or because of, files that were already in the output folder.
    notes: list[str]

    @property
    def failed(self) -> int:
        return len(self.failures)

    @property
    def ok(self) -> bool:
        """Whether the command should exit with status 0: something was segmented, and nothing failed."""
        return self.segmented > 0 and not self.failures

    def describe(self) -> str:
        """A few lines for the terminal."""
        lines = ["No scan was segmented."]
        if self.segmented:
            reused = f" ({self.reused:,} done by an earlier run)" if self.reused else ""
            found = f"{counted(self.lesions, 'lesion')} outlined on {self.with_lesions:,}"
            lines = [
                f"Segmented {counted(self.segmented, 'scan')}{reused}: {found if self.lesions else 'no outlines'}."
            ]
        if no_picture := self.skipped - len(self.other_kinds):
            lines.append(f"Skipped {counted(no_picture, 'file')} with no ultrasound picture.")
        if self.other_kinds:
            endings = readable(count_by_ending(self.other_kinds))
            lines.append(f"Skipped {counted(len(self.other_kinds), 'file')} of kinds that are not read: {endings}.")
        if self.failures:
            lines.append(f"{counted(self.failed, 'file')} failed:")
            lines += [f"  {readable(name)}: {readable(cause)}" for name, cause in self.failures[:_FAILURES_SHOWN]]
            if self.failed > _FAILURES_SHOWN:
                lines.append(f"  and {self.failed - _FAILURES_SHOWN:,} more, all named in results.json")
        lines += [*self.notes, "Where to look:"]
        lines += [f"  {Path(name).stem + ':':<9}{readable(path)}" for name, path in self.files.items()]
        return "\n".join(lines)


def counted(count: int, noun: str) -> str:
    """As in "1 scan" and "2,000 scans"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
