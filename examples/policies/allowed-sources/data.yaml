# Each is the start of an address. End it with a slash, or `hashicorp` would also allow `hashicorp-fake`.
allowed_providers:
  - terraform.io/builtin/
  - registry.opentofu.org/hashicorp/
  - registry.terraform.io/hashicorp/
allowed_modules:
  - terraform-aws-modules/
  - git::https://git.example.com/platform/
