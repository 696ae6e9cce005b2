"""How things look in a notebook. Nothing here is imported until something is shown."""
