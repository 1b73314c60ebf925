ci: []
env: {TF_CLI_ARGS_init: -upgrade}
steps:
  - edit: The lock file pins an older version, which -upgrade passes over
    files:
      main.tf: |
        terraform {
          required_providers {
            random = { source = "acme/random" }
          }
        }
        resource "random_pet" "name" {}
      .terraform.lock.hcl: |
        provider "@REGISTRY@/acme/random" {
          version = "1.0.0"
          hashes  = ["zh:@RANDOM_SHA256@"]
        }
  - edit: Add a resource
    files:
      port.tf: |
        resource "random_id" "suffix" { byte_length = 2 }
  - edit: Destroy
    destroy: true
