"""Names and units for axes."""


def literal(text: object) -> str:
    """Text that Matplotlib shows as it is, rather than as a formula between dollar signs."""
    return str(text).replace("$", r"\$")
