# All of rollbook's rules. A project's Snakefile includes this file as `rollbook.RULES`.
include: "common.smk"
include: "stages.smk"


rule datasets:
    input:
        project.manifests("datasets"),


rule exports:
    input:
        project.manifests("exports"),


rule agents:
    input:
        project.manifests("agents"),


rule reports:
    input:
        project.manifests("reports"),
        [str(path) for path in PUBLISHED],


# For the default target, which Snakemake takes only from the project's own Snakefile.
EVERYTHING = [
    *rules.datasets.input,
    *rules.exports.input,
    *rules.agents.input,
    *rules.reports.input,
]
