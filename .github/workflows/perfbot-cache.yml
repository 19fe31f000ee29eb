# Written by `perfbot init`, which replaces it. Settings belong in .github/perfbot.toml.
# Fills the caches that pull requests read. It starts from nothing each time, so they don't grow.
name: perfbot cache

on:
  push:
    branches: ["main"]

permissions: {}

concurrency:
  group: perfbot-cache

jobs:
  plan:
    name: Plan
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    permissions:
      contents: read
    outputs:
      runner: ${{ steps.plan.outputs.runner }}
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

  warm:
    name: Fill the caches
    needs: plan
    runs-on: ${{ needs.plan.outputs.runner }}
    timeout-minutes: 340
    permissions:
      contents: read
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
      - name: Build
        id: warm
        env:
          XDG_CACHE_HOME: ${{ runner.temp }}/cache
        run: |
          "$RUNNER_TEMP/perfbot/bin/perfbot" github warm
      - uses: actions/cache/save@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
        with:
          path: |
            ${{ runner.temp }}/cache/perfbot/cases
            ${{ runner.temp }}/cache/perfbot/downloads
          key: perfbot-models-${{ needs.plan.outputs.runner }}-${{ steps.warm.outputs.models_key }}
      - uses: actions/cache/save@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
        with:
          path: |
            ${{ runner.temp }}/cache/perfbot/builds
          key: perfbot-builds-${{ needs.plan.outputs.runner }}-${{ github.sha }}
