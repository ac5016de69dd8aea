# A nightly audit for GitHub Actions. Copy it to .github/workflows/, then set AUDITOR and TARGETS.
name: Nightly numerical audit

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

concurrency: nightly-audit

env:
  # Where pip finds the auditor: a git URL or a path. On a GPU runner, use ulp-auditor[cu13].
  AUDITOR: ulp-auditor @ git+https://github.com/OWNER/ulp-auditor
  TARGETS: kernels.py

jobs:
  audit:
    runs-on: ubuntu-latest # or your GPU runner's labels, with --device cuda below
    timeout-minutes: 330
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: pip install "$AUDITOR"

      # known/ holds the cases of the bugs that you have accepted for now. They do not fail the night.
      # `timeout` sends SIGTERM before the job's own limit, so even an overrun ends with a full report.
      - name: Audit
        run: |
          mkdir -p known
          read -ra targets <<< "$TARGETS"
          timeout --preserve-status 5h auditor run "${targets[@]}" --time 4h --known known --out audit-out

      - name: Show the report
        if: always()
        run: |
          test -f audit-out/report.md || auditor report audit-out || true
          cat audit-out/report.md >> "$GITHUB_STEP_SUMMARY"

      - uses: actions/upload-artifact@v7
        if: always()
        with:
          name: audit-out
          path: audit-out
