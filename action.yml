name: goldgate
description: Gate a pull request's change to an AI code reviewer against the target branch's baselines and corpus.

inputs:
  directory:
    description: The project's directory in the checkout.
    default: .
  pull-request:
    description: For workflow_dispatch, the number of the pull request to test without running its code.
    default: ""
  extras:
    description: goldgate's optional dependencies, separated by commas, such as bedrock or claude-agent.
    default: ""
  token:
    description: The token that fetches the target branch and posts the comment.
    default: ${{ github.token }}
  name:
    description: The name of the cache and of the reports' artifact. Each project of a repository needs its own.
    default: goldgate

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v7
      with:
        python-version: "3.15"
        update-environment: false
    - name: Install goldgate
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        EXTRAS: ${{ inputs.extras }}
      # -P keeps the checkout's files out of the module search path.
      run: |
        "$PYTHON" -P -m pip install --quiet "$GITHUB_ACTION_PATH${EXTRAS:+[$EXTRAS]}"
    - name: Restore the answer cache
      if: github.event_name == 'pull_request'
      uses: actions/cache/restore@v6
      with:
        path: ${{ runner.temp }}/${{ inputs.name }}/cache
        key: ${{ inputs.name }}/${{ github.ref }}/${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: ${{ inputs.name }}/${{ github.ref }}/
    - name: Gate the pull request
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        GOLDGATE_PROJECT: ${{ inputs.directory }}
        GOLDGATE_PULL_REQUEST: ${{ inputs.pull-request }}
        GOLDGATE_FORGE_TOKEN: ${{ inputs.token }}
        JOB_DIRECTORY: ${{ runner.temp }}/${{ inputs.name }}
      run: |
        "$PYTHON" -P -m goldgate ci "$GOLDGATE_PROJECT" --cache "$JOB_DIRECTORY/cache" --out "$JOB_DIRECTORY/reports"
    - name: Save the answer cache
      if: always() && github.event_name == 'pull_request'
      uses: actions/cache/save@v6
      with:
        path: ${{ runner.temp }}/${{ inputs.name }}/cache
        key: ${{ inputs.name }}/${{ github.ref }}/${{ github.run_id }}-${{ github.run_attempt }}
    - name: Upload the reports
      if: ${{ !cancelled() }}
      uses: actions/upload-artifact@v7
      with:
        name: ${{ inputs.name }}-reports
        path: ${{ runner.temp }}/${{ inputs.name }}/reports
        overwrite: true
