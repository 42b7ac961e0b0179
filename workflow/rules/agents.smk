MODEL = "data/models/{agent}/seed-{seed}/manifest-{key}.json"
EVALUATION = "data/evaluations/{agent}/seed-{run}/manifest-{key}.json"


rule train:
    input:
        upstream(MODEL),
    output:
        update(MODEL),
    log:
        "logs/train/{agent}-{seed}-{key}.log",
    threads: cores(MODEL)
    resources:
        cpus=cpus,
        mem_mb=memory(MODEL),
    shell:
        BUILD


rule evaluate:
    input:
        upstream(EVALUATION),
    output:
        update(EVALUATION),
    log:
        "logs/evaluate/{agent}-{run}-{key}.log",
    threads: cores(EVALUATION)
    resources:
        cpus=cpus,
        mem_mb=memory(EVALUATION),
    shell:
        BUILD
