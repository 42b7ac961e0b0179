MODEL = "data/models/{agent}/seed-{seed}/manifest-{key}.json"
EVALUATION = "data/evaluations/{agent}/seed-{run}/manifest-{key}.json"
RECORDING = "data/recordings/{agent}/seed-{seed}/episodes.zarr/manifest-{key}.json"
# A recording's validation, replay buffer and export.
FROM_RECORDING = "data/recordings/{agent}/seed-{seed}/{part}/manifest-{key}.json"


rule train:
    input:
        upstream(MODEL),
    output:
        update(MODEL),
    log:
        "logs/train/{agent}-{seed}-{key}.log",
    conda:
        ENVIRONMENT
    threads: cores(MODEL)
    resources:
        **needs(MODEL),
    shell:
        BUILD


rule evaluate:
    input:
        upstream(EVALUATION),
    output:
        update(EVALUATION),
    log:
        "logs/evaluate/{agent}-{run}-{key}.log",
    conda:
        ENVIRONMENT
    threads: cores(EVALUATION)
    resources:
        **needs(EVALUATION),
    shell:
        BUILD


rule record:
    input:
        upstream(RECORDING),
    output:
        update(RECORDING),
    log:
        "logs/record/{agent}-{seed}-{key}.log",
    conda:
        ENVIRONMENT
    threads: cores(RECORDING)
    resources:
        **needs(RECORDING),
    shell:
        BUILD


rule from_recording:
    input:
        upstream(FROM_RECORDING),
    output:
        update(FROM_RECORDING),
    log:
        "logs/from_recording/{agent}-{seed}/{part}-{key}.log",
    localrule: True
    conda:
        ENVIRONMENT
    threads: cores(FROM_RECORDING)
    resources:
        **needs(FROM_RECORDING),
    shell:
        BUILD
