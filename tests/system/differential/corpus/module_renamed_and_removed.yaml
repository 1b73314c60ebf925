ci: []
path: envs/prod
steps:
  - edit: Two calls of a module beside the root
    files:
      modules/service/main.tf: |
        variable "name" {}
        resource "terraform_data" "this" { input = "${var.name} in ${basename(path.cwd)} from ${path.module}" }
        output "text" { value = terraform_data.this.output }
      envs/prod/web.tf: |
        module "web" {
          source = "../../modules/service"
          name   = "web"
        }
        output "web" { value = module.web.text }
      envs/prod/jobs.tf: |
        module "jobs" {
          source   = "../../modules/service"
          for_each = toset(["mail", "pdf"])
          name     = each.key
        }
        output "jobs" { value = module.jobs }
  - edit: Rename one, with a moved block
    files:
      envs/prod/web.tf: |
        module "frontend" {
          source = "../../modules/service"
          name   = "web"
        }
        moved {
          from = module.web
          to   = module.frontend
        }
        output "web" { value = module.frontend.text }
  - edit: Remove the other
    files:
      envs/prod/jobs.tf: null
