paths:
  .github/workflows/perfbot*.yml:
    ignore:
      # GitHub has all three; actionlint 1.7.12 is older than they are.
      - unexpected key "cache-mode" for "job" section
      - unexpected key "queue" for "concurrency" section
      - invalid activity type "stacked" for "pull_request"
