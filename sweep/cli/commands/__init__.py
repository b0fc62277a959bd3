"""One module for each command. `sweep.cli.app` declares their options."""
