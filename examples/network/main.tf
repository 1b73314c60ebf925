# An address plan for a network. terraform_data stands in for a cloud's resources, so no account is needed.

variable "name" {
  type = string
}

variable "cidr" {
  type = string
}

variable "zones" {
  type    = list(string)
  default = ["a", "b"]
}

resource "terraform_data" "network" {
  input            = { name = var.name, cidr = var.cidr, dns_hostnames = true }
  triggers_replace = var.cidr
}

resource "terraform_data" "subnet" {
  for_each = { for index, zone in var.zones : zone => index }

  input = {
    network_id = terraform_data.network.id
    name       = "${var.name}-${each.key}"
    cidr       = cidrsubnet(var.cidr, 4, each.value)
  }
}

output "network_id" {
  value = terraform_data.network.id
}

output "subnet_cidrs" {
  value = { for zone, subnet in terraform_data.subnet : zone => subnet.output.cidr }
}
