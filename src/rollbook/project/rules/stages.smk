# A rule for each kind of artifact that a stage makes. `snakemake --list-rules` names them.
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
        group:
            grouping(each)
        localrule: each.is_local
        conda:
            environment(each.manifest)
        threads: cores(each.manifest)
        resources:
            **needs(each.manifest),
        params:
            command=command(each.manifest),
        shell:
            "{params.command} --workers {threads} --gpus={resources.gpu} --retries {resources.retries} {output[0]:q} > {log:q} 2>&1"


# A target such as `reach-v3` or `data/rlds/reach_v3`. A folder cannot be an output, since Snakemake
# would delete it before the job, so each becomes a rule of that name. Snakemake reads this file
# before it knows its targets, so any argument may be one.
for target, manifests in project.aliases(filter(None, sys.argv[1:])).items():

    rule:
        name:
            target
        input:
            manifests,
