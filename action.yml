name: torchmod
description: Fail on PyTorch code that runs on one device only, and annotate its lines.
inputs:
  args:
    description: Paths and options for `torchmod check`, quoted as in a shell.
    default: ""
  changed-only:
    description: On a pull request, check only the files that it changes. With "false", check every file.
    default: "true"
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
    - id: base
      name: Find where the pull request starts
      if: github.event_name == 'pull_request' && inputs.changed-only == 'true'
      shell: bash
      env:
        BASE: ${{ github.base_ref }}
      run: |
        branch="refs/remotes/origin/$BASE"
        if [ "$(git rev-parse --is-shallow-repository)" = true ]; then
          git fetch --quiet --no-tags --unshallow origin "+refs/heads/$BASE:$branch" "$(git rev-parse HEAD)" || true
        fi
        if start=$(git merge-base "$branch" HEAD); then
          echo "option=--since=$start" >> "$GITHUB_OUTPUT"
        else
          echo "::notice title=torchmod::The base branch could not be fetched, so every file is checked."
        fi
    - name: Check
      shell: bash
      # The arguments go through the environment and are split by Python, so no shell ever expands them.
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        ARGS: ${{ steps.base.outputs.option }} ${{ inputs.args }}
      run: |
        "$PYTHON" -I -c '
        import os, shlex, sys
        sys.path.insert(0, os.path.join(os.environ["RUNNER_TEMP"], "torchmod"))
        from torchmod_cli.main import main
        sys.argv[1:] = ["check", "--format", "github", *shlex.split(os.environ["ARGS"])]
        main()
        '
