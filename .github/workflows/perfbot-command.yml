# Written by `perfbot init`, which replaces it. Settings belong in .github/perfbot.toml.
# Carries out `/benchmark`. This always runs as the default branch has it.
name: perfbot command

# Safe: perfbot checks the commenter's permission, and the jobs with a write token run no PR code.
on: # zizmor: ignore[dangerous-triggers]
  issue_comment:
    types: [created]

permissions: {}

jobs:
  plan:
    name: Plan
    if: >-
      github.event.issue.pull_request && github.event.comment.user.type != 'Bot'
      && contains(github.event.comment.body, '/benchmark')
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    permissions:
      actions: write # to read samples and cancel runs
      contents: read
      pull-requests: write # to comment
      statuses: write # to set the required check
    concurrency:
      group: perfbot-posts-Benchmark of pull request ${{ github.event.issue.number }}
      queue: max
    outputs:
      job: ${{ steps.plan.outputs.job }}
      shards: ${{ steps.plan.outputs.shards }}
      runner: ${{ steps.plan.outputs.runner }}
      status_sha: ${{ steps.plan.outputs.status_sha }}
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
      - name: Plan
        id: plan
        env:
          GITHUB_TOKEN: ${{ github.token }}
        run: |
          "$RUNNER_TEMP/perfbot/bin/perfbot" github plan

  # The only job that runs the pull request's code. It has no write token, no secret and no cache write.
  measure:
    name: Measure shard ${{ matrix.shard }}
    needs: plan
    if: needs.plan.outputs.job
    runs-on: ${{ needs.plan.outputs.runner }}
    timeout-minutes: 340
    permissions:
      contents: read
    cache-mode: read
    strategy:
      fail-fast: false
      matrix:
        shard: ${{ fromJSON(needs.plan.outputs.shards) }}
    env:
      PERFBOT_JOB: ${{ needs.plan.outputs.job }}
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
      - uses: actions/cache/restore@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
        with:
          path: |
            ${{ runner.temp }}/cache/perfbot/cases
            ${{ runner.temp }}/cache/perfbot/downloads
          key: perfbot-models-${{ needs.plan.outputs.runner }}-newest
          restore-keys: perfbot-models-${{ needs.plan.outputs.runner }}-
      - uses: actions/cache/restore@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
        with:
          path: |
            ${{ runner.temp }}/cache/perfbot/builds
          key: perfbot-builds-${{ needs.plan.outputs.runner }}-${{ fromJSON(needs.plan.outputs.job).base }}
          restore-keys: perfbot-builds-${{ needs.plan.outputs.runner }}-
      - name: Fetch
        env:
          GITHUB_TOKEN: ${{ github.token }}
        run: |
          "$RUNNER_TEMP/perfbot/bin/perfbot" github fetch --repository "$RUNNER_TEMP/commits"
      - name: Measure
        env:
          SHARD: ${{ matrix.shard }}
          XDG_CACHE_HOME: ${{ runner.temp }}/cache
        run: |
          "$RUNNER_TEMP/perfbot/bin/perfbot" github measure --repository "$RUNNER_TEMP/commits" --shard "$SHARD" --out "$RUNNER_TEMP/samples"
      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        if: ${{ !cancelled() }}
        with:
          name: perfbot-samples-${{ matrix.shard }}
          path: ${{ runner.temp }}/samples
          overwrite: true

  report:
    name: Report
    needs: [plan, measure]
    if: always() && needs.plan.outputs.job
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    permissions:
      actions: read # to read samples
      contents: read
      pull-requests: write # to comment
      statuses: write # to set the required check
    concurrency:
      group: perfbot-posts-Benchmark of pull request ${{ github.event.issue.number }}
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
          PERFBOT_JOB: ${{ needs.plan.outputs.job }}
          PERFBOT_CONCLUSION: ${{ needs.measure.result }}
        run: |
          "$RUNNER_TEMP/perfbot/bin/perfbot" github report
      # perfbot could not be installed, or was stopped, so it can't say this itself.
      - name: Don't leave the status pending
        if: always() && !steps.report.outputs.settled && needs.plan.outputs.status_sha
        env:
          GITHUB_TOKEN: ${{ github.token }}
          SHA: ${{ needs.plan.outputs.status_sha }}
        run: |
          curl --silent --show-error --fail --retry 5 --retry-all-errors --max-time 20 --output /dev/null \
            --header "Authorization: Bearer $GITHUB_TOKEN" "$GITHUB_API_URL/repos/$GITHUB_REPOSITORY/statuses/$SHA" \
            --data '{"context": "perfbot", "state": "error", "description": "The bot failed to report: see the log",
              "target_url": "'"$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/actions/runs/$GITHUB_RUN_ID"'"}'
