ci: []
path: "Équipe 東京/app (new)"
steps:
  - edit: Names and keys beyond ASCII
    files:
      "Équipe 東京/app (new)/terraform.tfvars": größe = "大 🚀"
      "Équipe 東京/app (new)/größe.tf": |
        variable "größe" {}
        variable "with-dash" { default = "x" }
        resource "terraform_data" "café" { input = var.größe }
        output "名前" { value = terraform_data.café.output }
        output "_with-dash" { value = var.with-dash }
  - edit: Keys that need escapes, and long ones that differ at the end
    files:
      "Équipe 東京/app (new)/keys.tf": |
        locals { long = join("/", [for n in range(400) : "folder"]) }
        resource "terraform_data" "key" {
          for_each = toset([
            "", " ", "a\"b", "a\\b", "a\nb", "$${x}", "a]: Creating...", "\u0000", "🚀", "<b>", "A", "a",
            "${local.long}1", "${local.long}2",
          ])
        }
  - edit: Replace one of them
    replace: ['terraform_data.key["a\"b"]']
