import functools
import sys
from pathlib import Path

from snakemake.settings.types import DeploymentMethod

from rollbook.core.errors import RollbookError
from rollbook.project.params import PARAMS_FILE
from rollbook.project.folders import PUBLISHED
from rollbook.project.snakemake import WILDCARDS, Workflow


def load_project():
    """Check the parameters before any job starts."""
    files = workflow.config_settings.configfiles or [PARAMS_FILE]
    try:
        return Workflow(
            list(map(Path, files)),
            workflow.config_settings.config_args or (),
            in_conda=DeploymentMethod.CONDA in workflow.deployment_settings.deployment_method,
        )
    except RollbookError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(error.exit_code)


project = load_project()


onstart:
    project.start([str(file) for job in workflow.dag.needrun_jobs() for file in job.output])


onerror:
    project.fail()


wildcard_constraints:
    **WILDCARDS,


@functools.cache
def fit_to_executor():
    """Snakemake names its executor after it has read this file, and before it asks for inputs."""
    project.on_cluster = workflow.non_local_exec or workflow.remote_exec
    # `-j 16` overrides a profile's cores, but not a resource.
    for name, amount in project.limits().items():
        if name not in workflow.resource_settings.resources:
            workflow.register_resource(name, amount)


def artifact(folder):
    """For the `input` of a rule of your own: an artifact, by its folder, which may have wildcards."""
    return lambda wildcards: project.artifact(str(folder).format(**wildcards))


def upstream(manifest):
    """The inputs of the rule that writes `manifest`. The artifacts' file times mean nothing."""

    def inputs(wildcards):
        fit_to_executor()
        path = manifest.format(**wildcards)
        triggers = project.rebuild_triggers(path)
        return [
            *(ancient(each) for each in project.inputs(path) if each not in triggers),
            *triggers,
        ]

    return inputs


def command(manifest):
    return lambda wildcards: project.command_for(manifest.format(**wildcards))


def environment(manifest):
    return lambda wildcards: project.conda(manifest.format(**wildcards))


def grouping(files):
    """Jobs share a submission only where the failure of one leaves the others' manifests alone."""

    def group(wildcards):
        settings = workflow.execution_settings  # not yet known while this file is read
        keeps = settings and settings.keep_incomplete
        return project.group(files.manifest.format(**wildcards)) if keeps else None

    return None if files.is_local else group  # a rule with a group is never local


def cores(manifest):
    return lambda wildcards: project.threads(manifest.format(**wildcards))


def needs(manifest):
    """A job's resources. Memory and time double with each retry."""

    def path(wildcards):
        return manifest.format(**wildcards)

    return {
        "cpus": lambda wildcards, threads: threads,
        "mem_mb": lambda wildcards, threads, attempt: project.mem_mb(
            path(wildcards), threads, attempt
        ),
        "runtime": lambda wildcards, attempt: project.minutes(path(wildcards), attempt),
        "retries": lambda wildcards, attempt: attempt - 1,
        "gpu": lambda wildcards: project.gpus(path(wildcards)),
    }
