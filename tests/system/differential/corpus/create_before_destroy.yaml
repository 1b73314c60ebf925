ci: []
steps:
  - edit: A certificate that cannot go while a marker file is there
    files:
      version: "1"
      main.tf: |
        resource "terraform_data" "certificate" {
          triggers_replace = file("version")
          lifecycle { create_before_destroy = true }
          provisioner "local-exec" { command = "test ! -e broken" }
        }
        resource "terraform_data" "listener" {
          lifecycle { replace_triggered_by = [terraform_data.certificate] }
        }
  - edit: Renew it, which fails and leaves the old one deposed
    fails: apply
    files:
      version: "2"
      broken: ""
  - edit: Mend it
    files:
      broken: null
