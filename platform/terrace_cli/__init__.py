"""The `terrace` command. It never imports Django: `up` runs the server's processes as children."""
