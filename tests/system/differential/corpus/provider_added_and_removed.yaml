ci: [tofu]
steps:
  - edit: No provider
    files:
      main.tf: |
        resource "terraform_data" "app" {}
  - edit: Add one
    files:
      name.tf: |
        resource "random_pet" "name" { length = 3 }
        output "words" { value = length(split("-", random_pet.name.id)) }
  - edit: Remove it, so that only the state needs it
    files:
      name.tf: null
