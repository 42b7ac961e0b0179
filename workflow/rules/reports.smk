DATA_PAGE = "reports/pages/{group}/{page}/manifest-{key}.json"
AGENT_PAGE = "reports/pages/agents/{agent}/manifest-{key}.json"
# No wildcard for the key: all outputs of a rule must share their wildcards.
SUMMARY = project.manifests("reports")[-1]


rule data_page:
    input:
        upstream(DATA_PAGE),
    output:
        update(DATA_PAGE),
    log:
        "logs/data_page/{group}/{page}-{key}.log",
    localrule: True
    conda:
        ENVIRONMENT
    threads: cores(DATA_PAGE)
    resources:
        **needs(DATA_PAGE),
    shell:
        BUILD


rule agent_page:
    input:
        upstream(AGENT_PAGE),
    output:
        update(AGENT_PAGE),
    log:
        "logs/agent_page/{agent}-{key}.log",
    localrule: True
    conda:
        ENVIRONMENT
    threads: cores(AGENT_PAGE)
    resources:
        **needs(AGENT_PAGE),
    shell:
        BUILD


rule report:
    input:
        upstream(SUMMARY),
    output:
        update(SUMMARY),
        [update(str(path)) for path in PUBLISHED],
    log:
        "logs/report.log",
    localrule: True
    conda:
        ENVIRONMENT
    threads: cores(SUMMARY)
    resources:
        **needs(SUMMARY),
    shell:
        BUILD
