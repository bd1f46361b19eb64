name: torchmod
description: Fail on PyTorch code that runs on one device only, and annotate its lines.
inputs:
  args:
    description: Paths and options for `torchmod check`, quoted as in a shell.
    default: ""
  python-version:
    description: The Python that reads your code. It must know your syntax, and be 3.11 or newer.
    default: "3.13"
runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v5
      with:
        python-version: ${{ inputs.python-version }}
        update-environment: false
    - name: Install torchmod
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: '"$PYTHON" -m pip install --quiet --upgrade --target "$RUNNER_TEMP/torchmod" "${GITHUB_ACTION_PATH}[cpp]"'
    - name: Check
      shell: bash
      # The arguments go through the environment and are split by Python, so no shell ever expands them.
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        ARGS: ${{ inputs.args }}
      run: |
        "$PYTHON" -I -c '
        import os, shlex, sys
        sys.path.insert(0, os.path.join(os.environ["RUNNER_TEMP"], "torchmod"))
        from torchmod_cli.main import main
        sys.argv[1:] = ["check", "--format", "github", *shlex.split(os.environ["ARGS"])]
        main()
        '
