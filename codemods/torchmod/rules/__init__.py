"""One file per rule, in folders by subject. A file's docstring is the rule's page in the manual.

A file that starts with `_` is an analysis that only the rules beside it need.
"""
