# A GitHub Actions job that holds each new model to a run folder that the repository keeps.
name: Release gate
on:
  pull_request:
    paths: [models/**]

jobs:
  verify:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - name: Install mutaug
        run: cargo install --locked --no-default-features --git "$MUTAUG_URL" mutaug
        env:
          MUTAUG_URL: ${{ vars.MUTAUG_URL }}
      # To test your own runtime, give --predict-command in place of --model.
      # Unless the run had retrainings, add --healthy DIR for a model that was trained again.
      # Without a run, give --baseline models/old.onnx --tests tests/images in place of its folder.
      - name: Verify
        run: |
          code=0
          mutaug verify tests/mutaug-run --model models/next.onnx --junit verify.xml --markdown verify.md --html verify.html || code=$?
          # 1 is a regression. 4 is no evidence either way, which stops the release too.
          if [ "$code" = 4 ]; then
            echo "::error title=Undecided::The tests cannot tell. The job's summary says what would decide it."
          fi
          exit "$code"
      - name: Show the verdict
        if: always() && hashFiles('verify.md') != ''
        run: cat verify.md >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: verify
          path: |
            verify.xml
            verify.html
