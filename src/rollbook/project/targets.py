"""What can be asked for by name: a task, a dataset, an agent, or an artifact's folder."""

import os
import re
from pathlib import Path

from rollbook.core.digests import MANIFEST_NAME
from rollbook.core.registry import STAGES
from rollbook.project.folders import TARGETS
from rollbook.project.plan import Plan


def rule_names() -> set[str]:
    """Name the project's rules, its user's too. They keep their meaning as targets."""
    text = "".join(file.read_text(errors="replace") for file in Path().glob("Snakefile"))
    for file in filter(Path.is_file, Path("workflow").rglob("*.smk")):
        if file.parent.name != "examples" or file.name in text:  # an example has to be included
            text += "\n" + file.read_text(errors="replace")
    written = re.findall(r"^\s*(?:rule|checkpoint)\s+(\w+)\s*:", text, re.MULTILINE)
    built_in = (stage for name, stage in STAGES.all().items() if not STAGES.source_of(name))
    return {*written, "all", "report", *TARGETS, *(r.name for s in built_in for r in s.rules)}


def manifests_for(plan: Plan, target: str) -> list[str]:
    """List what a name or a folder stands for. Empty: it is for Snakemake to know."""
    if target in rule_names():
        return []
    path = Path(os.path.relpath(target))
    jobs = plan.named.get(target) or [
        job
        for job in plan.jobs.values()
        if job.out.is_relative_to(path) or path.is_relative_to(job.out)
        if path.parts and not MANIFEST_NAME.fullmatch(path.name)
    ]
    return [str(job.artifact.manifest) for job in jobs]
