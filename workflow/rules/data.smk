EPISODES = "data/episodes/{task}.zarr/manifest-{key}.json"
DATASET = "data/datasets/{task}.zarr/manifest-{key}.json"
VALIDATION = "data/validation/{store}/{name}/manifest-{key}.json"


rule collect:
    output:
        update(EPISODES),
    log:
        "logs/collect/{task}-{key}.log",
    threads: cores(EPISODES)
    resources:
        cpus=cpus,
        mem_mb=memory(EPISODES),
    shell:
        BUILD


rule render:
    input:
        upstream(DATASET),
    output:
        update(DATASET),
    log:
        "logs/render/{task}-{key}.log",
    threads: cores(DATASET)
    resources:
        cpus=cpus,
        mem_mb=memory(DATASET),
    shell:
        BUILD


rule validate:
    input:
        upstream(VALIDATION),
    output:
        update(VALIDATION),
    log:
        "logs/validate/{store}/{name}-{key}.log",
    threads: cores(VALIDATION)
    resources:
        cpus=cpus,
        mem_mb=memory(VALIDATION),
    shell:
        BUILD
