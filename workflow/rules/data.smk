EPISODES = "data/episodes/{task}.zarr/manifest-{key}.json"
DATASET = "data/datasets/{task}.zarr/manifest-{key}.json"
PART = "data/.parts/{stage}/{task}/{start}/manifest-{key}.json"
VALIDATION = "data/validation/{store}/{name}/manifest-{key}.json"


rule part:
    """Some episodes of a task that has many. Its collect or render job joins them."""
    input:
        upstream(PART),
    output:
        update(PART),
    log:
        "logs/part/{stage}/{task}-{start}-{key}.log",
    conda:
        ENVIRONMENT
    threads: cores(PART)
    resources:
        **needs(PART),
    shell:
        BUILD


rule collect:
    input:
        upstream(EPISODES),
    output:
        update(EPISODES),
    log:
        "logs/collect/{task}-{key}.log",
    conda:
        ENVIRONMENT
    threads: cores(EPISODES)
    resources:
        **needs(EPISODES),
    shell:
        BUILD


rule render:
    input:
        upstream(DATASET),
    output:
        update(DATASET),
    log:
        "logs/render/{task}-{key}.log",
    conda:
        ENVIRONMENT
    threads: cores(DATASET)
    resources:
        **needs(DATASET),
    shell:
        BUILD


rule validate:
    input:
        upstream(VALIDATION),
    output:
        update(VALIDATION),
    log:
        "logs/validate/{store}/{name}-{key}.log",
    conda:
        ENVIRONMENT
    threads: cores(VALIDATION)
    resources:
        **needs(VALIDATION),
    shell:
        BUILD
