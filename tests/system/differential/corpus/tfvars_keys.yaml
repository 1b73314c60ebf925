ci: []
steps:
  - edit: A map with numbers for keys
    files:
      main.tf: |
        variable "rules" { type = map(string) }
        resource "terraform_data" "rule" { for_each = var.rules }
        output "rules" { value = var.rules }
      terraform.tfvars: |
        rules = { 443 = "https", 1.5 = "odd" }
  - edit: Add keys that look like keywords
    files:
      terraform.tfvars: |
        rules = { 443 = "https", true = "a", null = "b", if = "c", in = "d", for = "e", ("x") = "f", eu-west-1 = "g" }
  - edit: Add the key for every protocol
    files:
      terraform.tfvars: |
        rules = {
          443 = "https"
          -1  = "all"
        }
