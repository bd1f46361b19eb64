"""The rules for libtorch C++, on trees from tree-sitter."""
