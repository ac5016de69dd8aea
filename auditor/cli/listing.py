"""`auditor list`."""


def show() -> None:
    """List the targets, ops, formats, input patterns and contracts, and what runs on this machine."""
    from auditor.reporting.catalogue import show_catalogue

    show_catalogue()
