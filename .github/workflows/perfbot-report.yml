# Written by `perfbot init`, which replaces it. Settings belong in .github/perfbot.toml.
# Posts for perfbot.yml, whose token is read-only for a fork. This always runs as the default branch has it.
name: perfbot report

# Safe with a write token: it runs no PR code, and reads the samples as data.
on: # zizmor: ignore[dangerous-triggers]
  workflow_run:
    workflows: [perfbot]
    types: [in_progress, completed]

permissions: {}

jobs:
  report:
    name: Report
    if: startsWith(github.event.workflow_run.display_title, 'Benchmark of ')
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    permissions:
      actions: write # to read samples and cancel runs
      contents: read
      pull-requests: write # to comment
      statuses: write # to set the required check
    concurrency:
      group: perfbot-posts-${{ github.event.workflow_run.display_title }}
      queue: max
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: astral-sh/setup-uv@20cfd1bf945f4377ade1205e4dbc17946fc9a30d # v10.0.1
        with:
          enable-cache: false
      - name: Install perfbot
        env:
          PERFBOT: .
          VIRTUAL_ENV: ${{ runner.temp }}/perfbot
        # The first install brings the file that pins the libraries for the second.
        run: |
          uv venv --no-config --no-project --python '>=3.11' "$VIRTUAL_ENV"
          uv pip install --no-config --no-deps "$PERFBOT"
          uv pip install --no-config --constraint "$VIRTUAL_ENV/share/perfbot/constraints.txt" "$PERFBOT"
      - name: Report
        id: report
        env:
          GITHUB_TOKEN: ${{ github.token }}
        run: |
          "$RUNNER_TEMP/perfbot/bin/perfbot" github report
      # perfbot could not be installed, or was stopped, so it can't say this itself.
      - name: Don't leave the status pending
        if: always() && !steps.report.outputs.settled && github.event.action == 'completed'
        env:
          GITHUB_TOKEN: ${{ github.token }}
          SHA: ${{ github.event.workflow_run.head_sha }}
        run: |
          curl --silent --show-error --fail --retry 5 --retry-all-errors --max-time 20 --output /dev/null \
            --header "Authorization: Bearer $GITHUB_TOKEN" "$GITHUB_API_URL/repos/$GITHUB_REPOSITORY/statuses/$SHA" \
            --data '{"context": "perfbot", "state": "error", "description": "The bot failed to report: see the log",
              "target_url": "'"$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/actions/runs/$GITHUB_RUN_ID"'"}'
