"""Tables and run folders. Importing these loads pandas."""
