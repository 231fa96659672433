# .github/workflows/damper.yml: validate and diff each pull request, and on merge apply the plan that was reviewed.
#
# Repository variables: DAMPER_REPOSITORY (your clone of damper), DAMPER_REF, AIRFLOW_URL, NOMAD_ADDR, VAULT_ADDR.
# The environments "diff" and "apply" each hold AIRFLOW_USERNAME, AIRFLOW_PASSWORD and NOMAD_TOKEN:
# read-only ones in "diff". Allow only the main branch to deploy to "apply".
name: damper

on:
  pull_request:
  push:
    branches: [main]

jobs:
  damper:
    runs-on: ubuntu-latest
    environment: ${{ github.event_name == 'push' && 'apply' || 'diff' }}
    concurrency: damper-${{ github.ref }}
    permissions:
      actions: read
      contents: read
      pull-requests: write
    env:
      # These are passed as flags, which override the configuration, so a pull request cannot redirect the credentials.
      AIRFLOW_URL: ${{ vars.AIRFLOW_URL }}
      NOMAD_ADDR: ${{ vars.NOMAD_ADDR }}
      VAULT_ADDR: ${{ vars.VAULT_ADDR }}
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
          fetch-depth: 0 # so that commits are ordered by ancestry
      - uses: actions/setup-go@v7
        with:
          go-version: stable
          cache: false
      - name: Install damper
        env:
          REPOSITORY: ${{ vars.DAMPER_REPOSITORY }}
          REF: ${{ vars.DAMPER_REF }}
        run: |
          git clone --depth 1 --branch "$REF" "$REPOSITORY" "$RUNNER_TEMP/damper"
          make -C "$RUNNER_TEMP/damper" install PREFIX="$RUNNER_TEMP"
          echo "$RUNNER_TEMP/bin" >>"$GITHUB_PATH"

      - name: Validate
        run: damper validate -f state/

      - name: Diff
        if: github.event_name == 'pull_request'
        env: &credentials
          AIRFLOW_USERNAME: ${{ secrets.AIRFLOW_USERNAME }}
          AIRFLOW_PASSWORD: ${{ secrets.AIRFLOW_PASSWORD }}
          NOMAD_TOKEN: ${{ secrets.NOMAD_TOKEN }}
        run: damper diff -f state/ --airflow-url "$AIRFLOW_URL" --nomad-address "$NOMAD_ADDR" --vault-addr "$VAULT_ADDR" --ssh-host none --exit-zero --out "$RUNNER_TEMP/plan.json" -o markdown >"$RUNNER_TEMP/plan.md"

      - name: Keep the plan
        if: github.event_name == 'pull_request'
        uses: actions/upload-artifact@v7
        with:
          name: damper-plan
          path: ${{ runner.temp }}/plan.json

      - name: Comment
        if: github.event_name == 'pull_request' && !cancelled()
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.number }}
        run: |
          if [ -s "$RUNNER_TEMP/plan.md" ]; then
            gh pr comment "$NUMBER" --edit-last --create-if-none --body-file "$RUNNER_TEMP/plan.md"
          fi

      - name: Fetch the reviewed plan
        if: github.event_name == 'push'
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          head=$(gh api "repos/$GITHUB_REPOSITORY/commits/$GITHUB_SHA/pulls" --jq '.[0].head.sha')
          run=$(gh run list --workflow damper.yml --event pull_request --commit "$head" --status success --limit 1 --json databaseId --jq '.[0].databaseId')
          gh run download "$run" --name damper-plan --dir "$RUNNER_TEMP"

      - name: Apply
        if: github.event_name == 'push'
        env: *credentials
        run: damper -f state/ --airflow-url "$AIRFLOW_URL" --nomad-address "$NOMAD_ADDR" --vault-addr "$VAULT_ADDR" --once --plan "$RUNNER_TEMP/plan.json"
