# A rule of your own that reads an artifact. Add to the Snakefile:
#   include: "workflow/examples/lengths.smk"
# Then: snakemake results/reach-v3.json
rule lengths:
    input:
        artifact("data/episodes/{task}.zarr"),
    output:
        "results/{task}.json",
    shell:
        "rollbook inspect data/episodes/{wildcards.task}.zarr --json > {output:q}"
