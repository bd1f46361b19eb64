"""From files to findings (`check`) and patches (`plan`).

`diagnostic`, `groups`, `planner`, `excerpts` and `notes` know no language. `python/` and `cpp` each add what
is their own: running their rules, and writing their edits into a file.
"""
