ci: []
steps:
  - edit: A resource depends on where the code lies
    files:
      main.tf: |
        resource "terraform_data" "mount" { triggers_replace = [abspath(path.module), path.cwd] }
  - edit: Change nothing
  - edit: Add another
    files:
      more.tf: |
        resource "terraform_data" "other" {}
