ci: []
steps:
  - edit: A hash of the folder's own files decides when to build
    files:
      app.py: print(1)
      main.tf: |
        locals {
          sources = [for name in fileset(path.module, "*") : name if length(regexall("tfstate|^\\.", name)) == 0]
        }
        resource "terraform_data" "build" {
          triggers_replace = sha1(join("", [for name in local.sources : filesha1(name)]))
        }
        # This one looks at the folder after the state has been written.
        resource "terraform_data" "later" {
          input      = [for name in fileset(path.module, "*") : filesha1(name) if name == "app.py"]
          depends_on = [terraform_data.build]
        }
        output "sources" { value = local.sources }
  - edit: Change a file
    files:
      app.py: print(2)
  - edit: Change nothing
