ci: []
engines: [terraform]
steps:
  - edit: A variable chooses the module
    variables: {flavour: small}
    files:
      small/main.tf: |
        resource "terraform_data" "small" {}
      large/main.tf: |
        resource "terraform_data" "large" { count = 2 }
      main.tf: |
        variable "flavour" {
          type  = string
          const = true
        }
        module "cluster" { source = "./${var.flavour}" }
  - edit: Choose the other, in a file
    files:
      terraform.tfvars: |
        flavour = "large"
  - edit: Destroy
    destroy: true
