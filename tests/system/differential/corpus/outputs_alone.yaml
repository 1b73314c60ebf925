ci: []
steps:
  - edit: Outputs of every type, and no resource
    files:
      main.tf: |
        output "text" { value = "line one\nline \"two\" $${x} \u0000 <&>" }
        output "exact" { value = [0.1234567890123456789012345, 12345678901234567890123, 1e40, 1 / 3, -0] }
        output "shapes" { value = { set = toset([2, 1]), map = tomap({ a = null }), none = [], empty = "" } }
        output "off" { value = false }
        output "later" { value = null }
  - edit: One becomes null, one gets a value, one changes type, and one goes
    files:
      main.tf: |
        output "text" { value = null }
        output "exact" { value = tostring(null) }
        output "off" { value = "false" }
        output "later" { value = 0 }
  - edit: Remove them all
    files:
      main.tf: |
        locals { nothing = true }
