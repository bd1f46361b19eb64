"""The report of `--report`: what it says (`content`, `edits`), and its two forms."""
