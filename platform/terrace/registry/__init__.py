"""Private modules. Other apps use `public`."""
