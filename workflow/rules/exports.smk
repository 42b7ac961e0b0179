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
    localrule: True
    conda:
        ENVIRONMENT
    threads: cores(REPLAY)
    resources:
        **needs(REPLAY),
    shell:
        BUILD


rule export:
    input:
        upstream(RLDS),
    output:
        update(RLDS),
    log:
        "logs/export/{dataset}-{key}.log",
    conda:
        ENVIRONMENT
    threads: cores(RLDS)
    resources:
        **needs(RLDS),
    shell:
        BUILD


rule export_lerobot:
    input:
        upstream(LEROBOT),
    output:
        update(LEROBOT),
    log:
        "logs/export_lerobot/{dataset}-{key}.log",
    conda:
        ENVIRONMENT
    threads: cores(LEROBOT)
    resources:
        **needs(LEROBOT),
    shell:
        BUILD


rule export_zarr:
    input:
        upstream(ZARR),
    output:
        update(ZARR),
    log:
        "logs/export_zarr/{dataset}-{key}.log",
    conda:
        ENVIRONMENT
    threads: cores(ZARR)
    resources:
        **needs(ZARR),
    shell:
        BUILD
