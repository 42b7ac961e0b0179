import rollbook


# The rules come with the installed rollbook. Add your own below.
include: rollbook.RULES


rule all:
    default_target: True
    input:
        EVERYTHING,
