"""What the `qlab` command does: hand out the lessons, check an installation, and grade a class."""
