"""`python -m rollbook`."""

import sys

if __name__ == "__main__":
    if sys.argv[1:2] == ["job"]:
        from rollbook.project.launching import hand_over

        hand_over()
    if sys.argv[1:2] == ["snakemake"]:  # for `rollbook run`
        import atexit
        import gc

        # Collections would take a third of its start, and find no garbage among the imports.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
        sys.argv = sys.argv[1:]
        from snakemake.cli import main as snakemake

        snakemake()
    from rollbook.cli.app import main

    main()
