"""`python -m rollbook`."""

import sys

if __name__ == "__main__":
    if sys.argv[1:2] == ["job"]:
        from rollbook.project.launching import hand_over

        hand_over()
    from rollbook.cli.app import main

    main()
