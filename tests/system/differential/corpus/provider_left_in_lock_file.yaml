ci: [tofu]
steps:
  - edit: A provider and its lock file
    files:
      main.tf: |
        resource "terraform_data" "app" {}
      name.tf: |
        resource "random_pet" "name" {}
      .terraform.lock.hcl: |
        provider "@REGISTRY@/hashicorp/random" {
          version = "3.7.2"
          hashes  = ["zh:@RANDOM_SHA256@"]
        }
  - edit: Remove the resource, and keep the lock file
    files:
      name.tf: null
  - edit: Another change, while the lock file names a provider that nothing needs
    files:
      main.tf: |
        resource "terraform_data" "app" { input = 2 }
