# No wildcard for the key: all outputs of a rule must share their wildcards.
SUMMARY = project.manifests("reports")[0]


rule report:
    input:
        upstream(SUMMARY),
    output:
        update(SUMMARY),
        update(str(METRICS)),
    log:
        "logs/report.log",
    threads: cores(SUMMARY)
    resources:
        cpus=cpus,
        mem_mb=memory(SUMMARY),
    shell:
        BUILD
