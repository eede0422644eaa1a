name: Set up novapool
description: Installs the project and, when given credentials, Pulumi.
inputs:
  kubeconfig:
    description: The text of a kubeconfig.
    default: ""
  clouds-yaml:
    description: The text of a clouds.yaml with an entry named as the stack.
    default: ""
runs:
  using: composite
  steps:
    - uses: actions/setup-python@v6
      with:
        python-version: "3.11"
    - run: make .venv
      shell: bash
    - if: inputs.kubeconfig != ''
      uses: pulumi/actions@v6
      with:
        pulumi-version: ^3
    - if: inputs.kubeconfig != ''
      name: Write the credentials where the runner deletes them
      shell: bash
      env:
        KUBECONFIG_TEXT: ${{ inputs.kubeconfig }}
        CLOUDS_YAML: ${{ inputs.clouds-yaml }}
      run: |
        umask 077
        printenv KUBECONFIG_TEXT > "$RUNNER_TEMP/kubeconfig"
        printenv CLOUDS_YAML > "$RUNNER_TEMP/clouds.yaml"
        echo "KUBECONFIG=$RUNNER_TEMP/kubeconfig" >> "$GITHUB_ENV"
        echo "OS_CLIENT_CONFIG_FILE=$RUNNER_TEMP/clouds.yaml" >> "$GITHUB_ENV"
