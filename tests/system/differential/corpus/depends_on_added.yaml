ci: []
steps:
  - edit: Nothing says that the server needs the network
    files:
      network.tf: |
        resource "terraform_data" "network" {}
      server.tf: |
        resource "terraform_data" "server" {}
  - edit: Say so, which only the state records, for the day when their code is gone
    files:
      server.tf: |
        resource "terraform_data" "server" {
          depends_on = [terraform_data.network]
          lifecycle { create_before_destroy = true }
        }
  - edit: Change nothing
  - edit: Remove both
    files:
      network.tf: null
      server.tf: |
        output "moved_to" { value = "another root" }
