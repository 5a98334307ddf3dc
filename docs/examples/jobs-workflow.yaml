# A GitHub Actions workflow. See "In CI" in docs/jobs-file.md.
name: Jobs
on:
  pull_request:
  push: {branches: [main]}
permissions: {contents: read, id-token: write}
concurrency: jobs-${{ github.ref }}
defaults: {run: {shell: bash}}

jobs:
  plan:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-latest
    strategy: &both
      max-parallel: 1
      matrix:
        include:
          - {env: staging, host: billing.staging.example.com}
          - {env: production, host: billing.example.com}
    environment: ${{ matrix.env }}
    env: &settings
      ENV: ${{ matrix.env }}
      HOST: ${{ matrix.host }}
      DULY_URL: ${{ vars.DULY_URL }}
    steps:
      - uses: actions/checkout@v4
      - &install
        run: pipx install "${{ vars.DULY_PACKAGE }}"
      - run: duly validate jobs.yaml --var "ENV=$ENV" --var "HOST=$HOST"
      - &sign-in
        uses: aws-actions/configure-aws-credentials@v4
        with: {role-to-assume: "${{ vars.DULY_ROLE }}", aws-region: "${{ vars.AWS_REGION }}"}
      - run: |
          duly apply jobs.yaml --var "ENV=$ENV" --var "HOST=$HOST" --prune --dry-run --exit-code || code=$?
          if [ "${code:-0}" = 3 ]; then echo "::notice::Merging changes $ENV"; else exit "${code:-0}"; fi

  apply:
    if: github.event_name == 'push'
    runs-on: ubuntu-latest
    strategy: *both
    environment: ${{ matrix.env }}
    env: *settings
    steps:
      - uses: actions/checkout@v4
      - *install
      - *sign-in
      - run: duly apply jobs.yaml --var "ENV=$ENV" --var "HOST=$HOST" --prune
