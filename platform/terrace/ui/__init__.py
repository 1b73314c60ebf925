"""The pages. Views validate, call an action and render."""
