ci: []
fresh: false
steps:
  - edit: A provider of the team's own, committed
    files:
      terraform.d/plugins/corp.example.com/platform/random/0.1.0/@PLATFORM@/terraform-provider-random: |
        #!/bin/sh
        exec @RANDOM_PROGRAM@ "$@"
      main.tf: |
        terraform {
          required_providers {
            random = { source = "corp.example.com/platform/random" }
          }
        }
        resource "random_pet" "name" {}
  - edit: Add a public provider beside it
    files:
      note.tf: |
        data "local_file" "readme" { filename = "README.md" }
        output "readme" { value = data.local_file.readme.content }
  - edit: Destroy
    destroy: true
