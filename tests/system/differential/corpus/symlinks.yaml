fresh: false
path: envs/current
steps:
  - edit: The root is a link, and links to shared code and values
    files:
      shared/main.tf: |
        variable "team" {}
        resource "terraform_data" "app" { input = "${var.team} ${file("colour")}" }
        output "app" { value = terraform_data.app.output }
      shared/common.tfvars: team = "shop"
      envs/blue/colour: blue
      envs/blue/main.tf: {link: ../../shared/main.tf}
      envs/blue/common.auto.tfvars: {link: ../../shared/common.tfvars}
      envs/current: {link: blue}
  - edit: Link a module in, beside a link that leads nowhere
    files:
      shared/dns/main.tf: resource "terraform_data" "record" {}
      envs/blue/modules: {link: ../../shared}
      envs/blue/venv: {link: /home/someone/venv}
      envs/blue/dns.tf: module "dns" { source = "./modules/dns" }
  - edit: Move the shared code, and forget the link
    fails: plan
    files:
      shared/main.tf: null
