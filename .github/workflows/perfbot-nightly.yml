# Written by `perfbot init`, which replaces it. Settings belong in .github/perfbot.toml.
# Measures the default branch, stores the history, reports regressions and builds the dashboard.
name: perfbot nightly

on:
  schedule:
    - cron: "23 2 * * *"
  workflow_dispatch:
    inputs:
      base:
        description: To compare two releases, the older tag
      head:
        description: And the newer tag

permissions: {}

# A night is planned from the history, so no other run may add to that meanwhile.
concurrency:
  group: perfbot-nightly-${{ inputs.base }}-${{ inputs.head }}

jobs:
  plan:
    name: Plan
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    permissions:
      contents: read
    outputs:
      sha256: ${{ steps.plan.outputs.sha256 }}
      shards: ${{ steps.plan.outputs.shards }}
      runner: ${{ steps.plan.outputs.runner }}
      peers: ${{ steps.plan.outputs.peers }}
      pages: ${{ steps.plan.outputs.pages }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          fetch-depth: 0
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
          "$RUNNER_TEMP/perfbot/bin/perfbot" github nightly-plan --out "$RUNNER_TEMP/plan/night.json"
      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        if: ${{ !cancelled() }}
        with:
          name: perfbot-plan
          path: ${{ runner.temp }}/plan
          overwrite: true

  measure:
    name: Measure shard ${{ matrix.shard }}
    needs: plan
    if: >-
      needs.plan.outputs.shards && !inputs.base && !inputs.head && (github.event_name == 'schedule' || github.ref_name == github.event.repository.default_branch)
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
      # Any job can overwrite the plan's artifact, but not the output of another job.
      PERFBOT_PLAN_SHA256: ${{ needs.plan.outputs.sha256 }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          fetch-depth: 0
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
      - name: Install the peers
        if: needs.plan.outputs.peers
        env:
          VIRTUAL_ENV: ${{ runner.temp }}/perfbot
        # Its only dependency that perfbot lacks is its telemetry.
        run: |
          uv pip install --no-config --no-deps --constraint "$VIRTUAL_ENV/share/perfbot/constraints.txt" openvino
      - uses: actions/cache/restore@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
        with:
          path: |
            ${{ runner.temp }}/cache/perfbot/cases
            ${{ runner.temp }}/cache/perfbot/downloads
          key: perfbot-models-${{ needs.plan.outputs.runner }}-newest
          restore-keys: perfbot-models-${{ needs.plan.outputs.runner }}-
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: perfbot-plan
          merge-multiple: true
          path: ${{ runner.temp }}/plan
      - name: Fetch
        env:
          GITHUB_TOKEN: ${{ github.token }}
        run: |
          "$RUNNER_TEMP/perfbot/bin/perfbot" github nightly-fetch --plan "$RUNNER_TEMP/plan/night.json"
      - name: Race
        env:
          SHARD: ${{ matrix.shard }}
          XDG_CACHE_HOME: ${{ runner.temp }}/cache
        run: |
          "$RUNNER_TEMP/perfbot/bin/perfbot" github nightly-measure --plan "$RUNNER_TEMP/plan/night.json" --shard "$SHARD" --out "$RUNNER_TEMP/results"
      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        if: ${{ !cancelled() }}
        with:
          name: perfbot-night-${{ matrix.shard }}
          path: ${{ runner.temp }}/results
          overwrite: true

  releases:
    name: Compare releases
    needs: plan
    if: inputs.base || inputs.head
    runs-on: ${{ needs.plan.outputs.runner }}
    timeout-minutes: 340
    permissions:
      contents: read
    cache-mode: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          fetch-depth: 0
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
      - name: Compare
        env:
          BASE: ${{ inputs.base }}
          HEAD: ${{ inputs.head }}
        run: |
          "$RUNNER_TEMP/perfbot/bin/perfbot" github releases -- "$BASE" "$HEAD"

  # It also runs after a failure, which it records, and with nothing to measure, as someone may have closed an issue.
  record:
    name: Record
    needs: [plan, measure]
    if: >-
      !cancelled() && !inputs.base && !inputs.head && (github.event_name == 'schedule' || github.ref_name == github.event.repository.default_branch)
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    permissions:
      contents: write # to push the history and the refs
      issues: write # to report regressions
      pull-requests: write # to tell the one that brought a regression
    concurrency:
      group: perfbot-posts-nightly
      queue: max
    outputs:
      site: ${{ steps.site.outcome }}
      artifact: github-pages-${{ github.run_attempt }}
    env:
      # Any job can overwrite the plan's artifact, but not the output of another job.
      PERFBOT_PLAN_SHA256: ${{ needs.plan.outputs.sha256 }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          fetch-depth: 0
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
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: perfbot-plan
          merge-multiple: true
          path: ${{ runner.temp }}/plan
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: perfbot-night-*
          merge-multiple: true
          path: ${{ runner.temp }}/results
      - name: Record
        if: ${{ !cancelled() }}
        env:
          GITHUB_TOKEN: ${{ github.token }}
        run: |
          "$RUNNER_TEMP/perfbot/bin/perfbot" github nightly-record --plan "$RUNNER_TEMP/plan/night.json" --results "$RUNNER_TEMP/results"
      - name: Build the dashboard
        id: site
        if: ${{ !cancelled() }}
        env:
          GITHUB_TOKEN: ${{ github.token }}
        run: |
          "$RUNNER_TEMP/perfbot/bin/perfbot" dashboard --out "$RUNNER_TEMP/site"
      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        if: ${{ !cancelled() }}
        with:
          name: perfbot-dashboard
          path: ${{ runner.temp }}/site
          overwrite: true
      - uses: actions/upload-pages-artifact@fc324d3547104276b827a68afc52ff2a11cc49c9 # v5.0.0
        if: ${{ !cancelled() && needs.plan.outputs.pages && steps.site.outcome == 'success' }}
        with:
          name: github-pages-${{ github.run_attempt }}
          path: ${{ runner.temp }}/site

  # Only with `pages = true`, as it replaces the repository's site, which may be public.
  deploy:
    name: Deploy the dashboard
    needs: [plan, record]
    if: ${{ !cancelled() && needs.plan.outputs.pages && needs.record.outputs.site == 'success' }}
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    permissions:
      pages: write # to deploy
      id-token: write # to prove where the deployment comes from
    environment: github-pages
    concurrency:
      group: perfbot-posts-pages
      queue: max
    steps:
      - uses: actions/deploy-pages@cd2ce8fcbc39b97be8ca5fce6e763baed58fa128 # v5.0.0
        with:
          artifact_name: ${{ needs.record.outputs.artifact }}
