# Written by `perfbot init`, which replaces it. Settings belong in .github/perfbot.toml.
# Measures a pull request, or an entry of the merge queue. perfbot-report.yml posts the result.
name: perfbot

# The report workflow reads this name.
run-name: >-
  ${{ github.event.merge_group && format('Benchmark of the merge queue on {0}', github.event.merge_group.base_sha)
  || (github.event.pull_request.draft || github.event.action == 'closed' || (github.event.action == 'edited' && !github.event.changes.base))
  && 'Nothing to benchmark' || format('Benchmark of pull request {0}', github.event.pull_request.number) }}

on:
  pull_request:
    types: [opened, synchronize, reopened, ready_for_review, edited, stacked, closed]
  merge_group:

permissions: {}

# Closing cancels the run. Runs start in any order, so a draft's, or one for another commit, must cancel nothing;
# perfbot-report.yml stops those that a push has made pointless.
concurrency:
  group: >-
    perfbot-${{ github.event.pull_request.number }}-${{ (github.event.pull_request.draft
    || github.event.action == 'edited' && !github.event.changes.base) && github.run_id
    || github.event.pull_request.head.sha || github.sha }}
  cancel-in-progress: true

jobs:
  plan:
    name: Plan
    if: >-
      !(github.event.pull_request.draft || github.event.action == 'closed' || (github.event.action == 'edited' && !github.event.changes.base))
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    permissions:
      contents: read
      pull-requests: read # to find its base
    outputs:
      job: ${{ steps.plan.outputs.job }}
      shards: ${{ steps.plan.outputs.shards }}
      runner: ${{ steps.plan.outputs.runner }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          ref: ${{ github.event.merge_group.base_ref || github.event.pull_request.stack.base.ref || github.base_ref }}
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
          ref: ${{ github.event.merge_group.base_ref || github.event.pull_request.stack.base.ref || github.base_ref }}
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
