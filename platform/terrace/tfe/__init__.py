"""The part of HCP Terraform's API that the stock CLI calls. It only translates: the rules are in other apps."""
