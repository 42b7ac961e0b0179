REPLAY = "data/replay/{task}/manifest-{key}.json"
RLDS = "data/rlds/{dataset}/manifest-{key}.json"
LEROBOT = "data/lerobot/{dataset}/manifest-{key}.json"
ZARR = "data/zarr/{dataset}.zarr/manifest-{key}.json"


rule replay:
    input:
        upstream(REPLAY),
    output:
        update(REPLAY),
    log:
        "logs/replay/{task}-{key}.log",
    threads: cores(REPLAY)
    resources:
        cpus=cpus,
        mem_mb=memory(REPLAY),
    shell:
        BUILD


rule export:
    input:
        upstream(RLDS),
    output:
        update(RLDS),
    log:
        "logs/export/{dataset}-{key}.log",
    threads: cores(RLDS)
    resources:
        cpus=cpus,
        mem_mb=memory(RLDS),
    shell:
        BUILD


rule export_lerobot:
    input:
        upstream(LEROBOT),
    output:
        update(LEROBOT),
    log:
        "logs/export_lerobot/{dataset}-{key}.log",
    threads: cores(LEROBOT)
    resources:
        cpus=cpus,
        mem_mb=memory(LEROBOT),
    shell:
        BUILD


rule export_zarr:
    input:
        upstream(ZARR),
    output:
        update(ZARR),
    log:
        "logs/export_zarr/{dataset}-{key}.log",
    threads: cores(ZARR)
    resources:
        cpus=cpus,
        mem_mb=memory(ZARR),
    shell:
        BUILD
