"""`emberwatch variants`."""

import typer

from emberwatch.cli.options import Json, print_json

app = typer.Typer()


@app.command()
def variants(as_json: Json = False) -> None:
    """List the networks that can be trained, with their parameters and GFLOPs, fused, at 640×640."""
    from rich.console import Console
    from rich.table import Column, Table

    from emberwatch.models.complexity_cache import list_variant_costs
    from emberwatch.models.variants import WIDTH_SUFFIXES

    table = Table("Variant", Column("Parameters", justify="right"), Column("GFLOPs", justify="right"), box=None)
    for row in list_variant_costs():
        if as_json:
            print_json(row)
        table.add_row(row["name"], f"{row['params']:,}", f"{row['gflops']:.1f}")
    if not as_json:
        Console().print(
            table, f"\nEnd a name with {' or '.join(WIDTH_SUFFIXES)} for less width, and list it in params.yaml."
        )
