"""`python -m rollbook`."""

from rollbook.cli.app import main

if __name__ == "__main__":
    main()
