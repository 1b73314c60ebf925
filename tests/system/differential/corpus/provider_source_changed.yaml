ci: []
steps:
  - edit: The usual provider
    files:
      main.tf: |
        resource "random_pet" "name" {}
  - edit: Change to a fork, which changes nothing but the state
    files:
      versions.tf: |
        terraform {
          required_providers {
            random = { source = "acme/random" }
          }
        }
  - edit: Rename the resource
    files:
      main.tf: |
        resource "random_pet" "label" {}
