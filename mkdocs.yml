site_name: Terrace
site_description: Terraform and OpenTofu for many teams, on Kubernetes
strict: true

theme:
  name: material
  font: false
  icon:
    logo: material/stairs
  features:
    - content.code.copy
    - navigation.footer
    - navigation.tabs
    - search.highlight
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
      primary: teal
      toggle: {icon: material/weather-night, name: Use the dark theme}
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      primary: teal
      toggle: {icon: material/weather-sunny, name: Use the light theme}

extra_css: [style.css]

markdown_extensions:
  - tables
  - toc:
      permalink: true
  - pymdownx.highlight
  - pymdownx.superfences:
      custom_fences:
        - name: mermaid
          class: mermaid
          format: !!python/name:pymdownx.superfences.fence_code_format

# With `strict`, each of these fails the build.
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Home: index.md
  - Getting started:
      - getting-started/laptop.md
      - getting-started/cluster.md
      - getting-started/concepts.md
  - Guides:
      - Set up:
          - guides/onboard-a-team.md
          - guides/monorepo.md
          - guides/variables.md
          - guides/cloud-credentials.md
          - guides/apply-credentials.md
          - guides/vault.md
          - guides/gitops.md
      - Review and apply:
          - guides/approvals.md
          - guides/review-many-plans.md
          - guides/policies.md
          - guides/pull-requests.md
          - guides/command-line.md
          - guides/stock-cli.md
          - guides/hooks.md
      - Connect:
          - guides/outputs.md
          - guides/dependencies.md
          - guides/modules.md
          - guides/notifications.md
      - Maintain:
          - guides/fleet.md
          - guides/inventory.md
          - guides/drift.md
          - guides/failed-runs.md
          - guides/state.md
          - guides/deleting.md
      - Move in:
          - guides/moving/hcp.md
          - guides/moving/atlantis.md
          - guides/moving/import.md
          - guides/moving/adoption.md
          - guides/moving/kuptan.md
          - guides/moving/galleybytes.md
          - guides/moving/tofu-controller.md
          - guides/moving/terraform-k8s.md
  - Operating:
      - operating/install.md
      - operating/sign-on.md
      - operating/issuer.md
      - operating/air-gapped.md
      - operating/backup.md
      - operating/upgrade.md
      - operating/monitoring.md
      - operating/security.md
      - operating/sizing.md
      - operating/reliability.md
      - operating/troubleshooting.md
      - operating/admin.md
      - operating/one-machine.md
  - Reference:
      - Kinds:
          - reference/terraform.md
          - reference/tenant.md
          - reference/variable-set.md
          - reference/policy-set.md
          - reference/credential.md
      - Interfaces:
          - reference/cli.md
          - reference/api.md
          - reference/hcp-api.md
          - reference/pages.md
          - reference/settings.md
      - Runs:
          - reference/statuses.md
          - reference/plans.md
          - reference/secrets.md
          - reference/sources.md
          - reference/engines.md
          - reference/runner-pods.md
          - reference/limits.md
  - Contributing:
      - contributing/architecture.md
      - contributing/runner-protocol.md
      - contributing/testing.md
      - contributing/releasing.md
