"""The folders in which a job's unfinished work outlives a failure."""

import shutil
from itertools import count
from pathlib import Path

from rollbook.artifacts.trash import to_trash
from rollbook.core.display import note

RESUME = "resume-"  # followed by the key of the job's work, and a digest of the files that it read
KEPT = "replaced"  # holds the unfinished trainings of the job's earlier forms
JOURNAL = "reads.jsonl"  # the files that the job in `RESUME` has read


def resume_folder(work: Path, name: str, *, keeps: bool) -> Path:
    """Give the folder for the next try at the job `name`, with what its last try left.

    The work of a job with another name is deleted. If it `keeps`, that is moved away instead, and
    comes back if that job does.
    """
    folder = work / (RESUME + name)
    for other in list(work.glob(f"{RESUME}*")):
        if other != folder:
            retire(other, keeps=keeps, name=other.name)
    if not folder.exists() and (kept := work / KEPT / folder.name).exists():
        kept.rename(folder)
    if (folder / JOURNAL).exists():  # also after a kill while the folder was being moved
        (folder / JOURNAL).replace(work / JOURNAL)
    folder.mkdir(exist_ok=True)
    return folder


def retire(folder: Path, *, keeps: bool, name: str | None = None) -> None:
    """Delete a resume folder, or keep it out of the way. Only under its `name` can it come back."""
    if not (keeps and any(folder.iterdir())):
        shutil.rmtree(to_trash(folder))
        return
    if (journal := folder.with_name(JOURNAL)).exists():
        journal.replace(folder / JOURNAL)
    kept = keep(folder, folder.parent, name)
    note(
        f"the job has changed since its interrupted try, whose work is kept in {kept}; "
        "in a project, `rollbook prune` deletes that"
    )


def keep(folder: Path, work: Path, name: str | None = None) -> Path:
    """Move a folder to where the end of the job in `work` does not delete it."""
    (work / KEPT).mkdir(exist_ok=True)
    names = (work / KEPT / str(number or name or number) for number in count())
    return folder.rename(next(each for each in names if not each.exists()))


def unfinished_in(work: Path, key: str) -> list[Path]:
    """List the work that no try of the job with `key` would go on with."""
    folders = (*work.glob(f"{RESUME}*"), *work.glob(f"{KEPT}/*"))
    return sorted(each for each in folders if not each.name.startswith(RESUME + key))
