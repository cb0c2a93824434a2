"""Commands about the repository and the shell, rather than one run."""

import click

import gatewright
from gatewright.cli import options
from gatewright.cli.output import print_json


@click.command()
@click.option("--force", is_flag=True, help="Replace an existing gatewright.toml.")
@options.as_json
def init(force: bool, as_json: bool) -> None:
    """Write gatewright.toml, with the test, set-up and check commands that are detected."""
    written = gatewright.init(force=force)
    if as_json:
        print_json(written)
        return
    click.echo(f"Wrote {written.path}")
    click.echo(f"  harness  {written.harness or 'none found: install a coding agent, or define one in the file'}")
    click.echo(f"  setup    {written.setup or 'none'}")
    click.echo(f"  test     {written.test or 'none found: set it in the file'}")
    for name, command in written.checks.items():
        click.echo(f"  check    {name}: {command}")
    for name, command in written.suggested.items():
        click.echo(f"  check    {name}: {command} (commented out: `setup` may not install its tools)")
    click.echo('Next: gatewright run "what you want done"')


@click.command()
@click.argument("names", nargs=-1, metavar="[NAME]...", shell_complete=options.complete_name)
@click.option("--force", is_flag=True, help="Delete the named runs even if their work has not landed.")
@options.as_json
def clean(names: tuple[str, ...], force: bool, as_json: bool) -> None:
    """Delete idle workspaces and landed branches, or the named runs."""
    if force and not names:
        raise click.UsageError("--force needs the names of the runs to delete.")
    cleaned = gatewright.clean(*names, force=force)
    if as_json:
        print_json(cleaned)
        return
    lines = [f"Deleted run {run}." for run in cleaned.runs] + [f"Deleted branch {name}." for name in cleaned.branches]
    if cleaned.workspaces:
        lines.append(f"Deleted {cleaned.workspaces} idle workspace{'s' * (cleaned.workspaces != 1)}.")
    click.echo("\n".join(lines) or "There is nothing to clean.")


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(ctx: click.Context, shell: str) -> None:
    """Print the script that completes commands, options and run names.

    \b
      bash, zsh:  eval "$(gatewright completion bash)"
      fish:       gatewright completion fish | source
    """
    from click.shell_completion import shell_complete

    shell_complete(ctx.find_root().command, {}, "gatewright", "_GATEWRIGHT_COMPLETE", f"{shell}_source")
