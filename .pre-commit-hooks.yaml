# Serial, because facts flow between the files of one run. `exclude` has what only pre-commit counts as C++.
- id: torchmod
  name: torchmod check
  description: Find PyTorch code that runs on one device only.
  entry: torchmod check
  language: python
  types_or: [python, jupyter, c++]
  exclude: '\.(ino|mm|ixx|ccm|cppm|cxxm|c\+\+m)$'
  additional_dependencies: ["tree-sitter>=0.25", "tree-sitter-cpp>=0.23.4,<0.24"]
  require_serial: true
  minimum_pre_commit_version: "2.9.2"
- id: torchmod-apply
  name: torchmod apply
  description: Make the safe fixes to PyTorch code that runs on one device only.
  entry: torchmod apply
  language: python
  types_or: [python, jupyter, c++]
  exclude: '\.(ino|mm|ixx|ccm|cppm|cxxm|c\+\+m)$'
  additional_dependencies: ["tree-sitter>=0.25", "tree-sitter-cpp>=0.23.4,<0.24"]
  require_serial: true
  minimum_pre_commit_version: "2.9.2"
