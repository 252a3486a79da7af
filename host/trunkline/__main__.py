"""`python -m trunkline` runs the command."""

from trunkline.cli import main

main()
