"""One file per rule. A file's docstring is the rule's page in the manual."""
