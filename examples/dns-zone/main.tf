# A DNS zone and its records. terraform_data stands in for a cloud's resources, so no account is needed.

variable "domain" {
  type = string
}

variable "records" {
  description = "Addresses by host name."
  type        = map(string)
}

resource "terraform_data" "zone" {
  input            = { domain = var.domain }
  triggers_replace = var.domain
}

resource "terraform_data" "record" {
  for_each = var.records

  input = { zone_id = terraform_data.zone.id, name = "${each.key}.${var.domain}", address = each.value, ttl = 300 }
}

output "zone_id" {
  value = terraform_data.zone.id
}

output "names" {
  value = sort([for record in terraform_data.record : record.output.name])
}
