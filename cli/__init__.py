"""The `plausi` command: one thin module for each subcommand."""
