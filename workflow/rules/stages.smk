# A rule for each kind of artifact in rollbook's table of stages. `snakemake --list-rules` names them.
for each in project.rules():

    rule:
        name:
            each.name
        input:
            upstream(each.manifest),
        output:
            [update(path) for path in (each.manifest, *each.copies)],
        log:
            each.log,
        localrule: each.is_local
        conda:
            ENVIRONMENT
        threads: cores(each.manifest)
        resources:
            **needs(each.manifest),
        shell:
            BUILD
