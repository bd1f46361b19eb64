# Serial, because facts flow between the files of one run.
- id: torchmod
  name: torchmod check
  description: Find PyTorch code that runs on one device only.
  entry: torchmod check
  language: python
  types_or: [python, jupyter]
  require_serial: true
  minimum_pre_commit_version: "2.9.2"
- id: torchmod-apply
  name: torchmod apply
  description: Make the safe fixes to PyTorch code that runs on one device only.
  entry: torchmod apply
  language: python
  types_or: [python, jupyter]
  require_serial: true
  minimum_pre_commit_version: "2.9.2"
