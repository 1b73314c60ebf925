"""`terrace import hcp`: reads an organization through HCP Terraform's API, and writes it through Terrace's."""
